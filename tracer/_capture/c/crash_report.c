/* Says which op a dying thread was running. All of it runs in a signal handler, so it only reads
   objects and writes to static memory: no allocation, no lock, no reference counts. */
#include "core.h"

#ifdef HAVE_SIGACTION
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MOST_FRAMES = 100, MOST_CHARACTERS = 300 };
enum { MOST_WAITS = 50, WAIT_MILLISECONDS = 10 }; /* for the reader of a pipe */

/* The items of the settings, which crashes.py describes, of a Call as Python sees it, and of a Frame. */
enum { ALWAYS_HIDDEN, HIDDEN, STANDARD, INSTALLED, STARTS, REPORT_FILE, PRINT_STACK, DESCRIPTOR };
enum { CODE, OFFSET };
enum { FILENAME = 0, LINENO = 1, NAME = 2, IS_HIDDEN = 7 };

typedef struct {
    PyObject *filename; /* NULL for a remark, whose text is in `name` */
    PyObject *name;
    long line;
} Entry;

static PyObject *settings;
static Entry entries[MOST_FRAMES]; /* innermost first */
static int entry_count, at_start;
static char buffer[MOST_FRAMES * (2 * 12 * MOST_CHARACTERS + 100) + 8192];
static size_t length;

static void
put(const char *text)
{
    while (*text && length < sizeof(buffer)) {
        buffer[length++] = *text++;
    }
}

static void
put_number(unsigned long long number, unsigned base, int width)
{
    char digits[32] = {0}, *first = &digits[31];
    while (number || width > 0) {
        *--first = "0123456789abcdef"[number % base];
        number /= base;
        width--;
    }
    put(first);
}

static void
put_json_character(Py_UCS4 c)
{
    if (c >= 0x10000) {
        put_json_character(0xD800 + ((c - 0x10000) >> 10));
        put_json_character(0xDC00 + (c & 0x3FF));
    }
    else if (c < ' ' || c > '~' || c == '"' || c == '\\') {
        put("\\u");
        put_number(c, 16, 4);
    }
    else {
        put((char[]){(char)c, 0});
    }
}

static void
put_utf8_character(Py_UCS4 c)
{
    char bytes[5] = {0};
    int trailing = c < 0x80 || (c >= 0xDC80 && c <= 0xDCFF) ? 0 : c < 0x800 ? 1 : c < 0x10000 ? 2 : 3;
    for (int i = trailing; i > 0; i--, c >>= 6) {
        bytes[i] = (char)(0x80 | (c & 0x3F));
    }
    bytes[0] = (char)(c | (unsigned char)"\x00\xC0\xE0\xF0"[trailing]);
    put(bytes);
}

static void
put_text(PyObject *text, void (*put_character)(Py_UCS4))
{
    Py_ssize_t size = text && PyUnicode_Check(text) ? PyUnicode_GET_LENGTH(text) : 0;
    for (Py_ssize_t i = 0; i < Py_MIN(size, MOST_CHARACTERS); i++) {
        put_character(PyUnicode_READ_CHAR(text, i));
    }
}

/* The process must die of its own signal, and soon. So a reader that has gone raises no SIGPIPE, and one that
   is stuck is not waited for long. Standard error may block, but not for PIPE_BUF bytes once poll() allows it. */
static void
flush(int descriptor)
{
    struct stat status;
    int is_file = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
    size_t most = is_file ? length : PIPE_BUF; /* one write, so that the lines of several processes do not mix */
    struct sigaction previous, ignore = {.sa_handler = SIG_IGN};
    sigaction(SIGPIPE, &ignore, &previous);
    int waits = 0;
    for (size_t done = 0; done < length && waits < MOST_WAITS;) {
        struct pollfd room = {.fd = descriptor, .events = POLLOUT};
        if (!is_file && poll(&room, 1, WAIT_MILLISECONDS) <= 0) {
            waits++;
            continue;
        }
        ssize_t written = write(descriptor, buffer + done, Py_MIN(most, length - done));
        done = written > 0 ? done + written : length;
    }
    sigaction(SIGPIPE, &previous, NULL);
    length = 0;
}

/* Does `text` start, or end, with one of the strings of a setting? */
static int
matches(PyObject *text, int setting, int at_end)
{
    PyObject *parts = PyTuple_GET_ITEM(settings, setting);
    for (Py_ssize_t p = 0; p < PyTuple_GET_SIZE(parts); p++) {
        PyObject *part = PyTuple_GET_ITEM(parts, p);
        Py_ssize_t size = PyUnicode_GET_LENGTH(part), spare = PyUnicode_GET_LENGTH(text) - size, i = 0;
        while (spare >= 0 && i < size &&
               PyUnicode_READ_CHAR(part, i) == PyUnicode_READ_CHAR(text, i + (at_end ? spare : 0))) {
            i++;
        }
        if (spare >= 0 && i == size) {
            return 1;
        }
    }
    return 0;
}

static void
add_entry(PyObject *filename, PyObject *name, long line)
{
    if (filename) {
        at_start |= matches(filename, STARTS, 1);
        if (matches(filename, ALWAYS_HIDDEN, 0) || matches(filename, HIDDEN, 0) ||
            (matches(filename, STANDARD, 0) && !matches(filename, INSTALLED, 0))) {
            return;
        }
    }
    if (!at_start && entry_count < MOST_FRAMES) {
        entries[entry_count++] = (Entry){filename, name, Py_MAX(line, 0)};
    }
}

static long
small_number(PyObject *number)
{
    PyLongObject *integer = (PyLongObject *)number;
    return PyLong_Check(number) && PyUnstable_Long_IsCompact(integer) ? PyUnstable_Long_CompactValue(integer) : 0;
}

static void
add_code(PyCodeObject *code, int offset)
{
    if (offset >= 0) {
        add_entry(code->co_filename, code->co_name, PyCode_Addr2Line(code, offset));
    }
}

static void
add_given(PyObject *entry)
{
    if (!PyTuple_Check(entry)) {
        add_entry(NULL, entry, 0);
    }
    else if (PyCode_Check(PyTuple_GET_ITEM(entry, CODE))) {
        add_code((PyCodeObject *)PyTuple_GET_ITEM(entry, CODE), (int)small_number(PyTuple_GET_ITEM(entry, OFFSET)));
    }
    else if (PyTuple_GET_ITEM(entry, IS_HIDDEN) != Py_True) {
        add_entry(PyTuple_GET_ITEM(entry, FILENAME), PyTuple_GET_ITEM(entry, NAME),
                  small_number(PyTuple_GET_ITEM(entry, LINENO)));
    }
}

static void
add_origin(PyObject *object)
{
    for (Origin *piece = is_origin(object) ? (Origin *)object : NULL; piece; piece = piece->outer) {
        for (int i = piece->count; i-- > 0;) {
            Call *call = &piece->calls[i];
            add_code(call->code, position_offset(call->position, call->code));
        }
        for (Py_ssize_t i = piece->given ? PyTuple_GET_SIZE(piece->given) : 0; i-- > 0;) {
            add_given(PyTuple_GET_ITEM(piece->given, i));
        }
        if (piece->pooled && !(piece->count && piece->calls[0].code->co_flags & CO_COROUTINE)) {
            return; /* only Python can tell whether the thread's creator is its caller */
        }
        if (piece->remark && entry_count) {
            add_entry(NULL, piece->remark, 0);
        }
    }
}

static Running *
innermost_running(Frame *frame)
{
    for (; frame; frame = frame->previous) {
        if (frame_is_shim(frame) || frame->frame_obj == NULL) {
            continue;
        }
        /* A look-up would need an int as its key. */
        PyObject *value;
        for (Py_ssize_t at = 0; PyDict_Next(running_by_frame, &at, NULL, &value);) {
            RunningObject *entered = (RunningObject *)value;
            if (entered && entered->frame_id == (Py_ssize_t)frame->frame_obj &&
                entered->code == (PyObject *)frame_code(frame) && entered->ledger == NULL) {
                return &entered->running;
            }
        }
    }
    return NULL;
}

static void
put_frame(PyObject *filename, long line, const char *before_name, PyObject *name)
{
    put("  File \"");
    put_text(filename, put_utf8_character);
    put("\", line ");
    put_number(line, 10, 1);
    put(before_name);
    put_text(name, put_utf8_character);
    put("\n");
}

/* In faulthandler's form. Enabling that module would change what every other crash prints. */
static void
put_stack(PyThreadState *thread, const char *description)
{
    put("Fatal Python error: ");
    put(description);
    put("\n\nCurrent thread 0x");
    put_number(thread->thread_id, 16, 16);
    put(" (most recent call first):\n");
    int count = 0;
    for (Frame *frame = current_frame(thread); frame && count < MOST_FRAMES; frame = frame->previous) {
        PyCodeObject *code = frame_is_shim(frame) ? NULL : frame_code(frame);
        int offset = code ? position_offset(frame_position(frame), code) : -1;
        if (offset >= 0 && !matches(code->co_filename, ALWAYS_HIDDEN, 0)) {
            put_frame(code->co_filename, Py_MAX(PyCode_Addr2Line(code, offset), 0), " in ", code->co_name);
            count++;
        }
    }
}

static void
put_note(Running *running, const char *signal_name)
{
    put("\nThe process got ");
    put(signal_name);
    put(".\nThe failing operation, ");
    put_text(running->label, put_utf8_character);
    put(is_origin(running->origin) ? ", was built here:\nTraceback (most recent call last):\n"
                                    : ", has no recorded origin.\n");
    put(entry_count == MOST_FRAMES ? "  [outer frames are left out here]\n" : "");
    for (Entry *entry = entries + entry_count; entry-- > entries;) {
        if (entry->filename) {
            put_frame(entry->filename, entry->line, ", in ", entry->name);
            continue;
        }
        put("  [");
        put_text(entry->name, put_utf8_character);
        put("]\n");
    }
    put("\n");
}

static void
put_json(Running *running, const char *signal_name)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    put("{\"time\": ");
    put_number(now.tv_sec, 10, 1);
    put(".");
    put_number(now.tv_nsec, 10, 9);
    put(", \"pid\": ");
    put_number(getpid(), 10, 1);
    put(", \"signal\": \"");
    put(signal_name);
    put("\", \"label\": \"");
    put_text(running->label, put_json_character);
    int known = is_origin(running->origin);
    put(known ? "\", \"certain\": true, \"origins\": [[" : "\", \"certain\": false, \"origins\": [");
    for (Entry *entry = entries + entry_count; entry-- > entries;) {
        if (entry->filename) {
            put("{\"filename\": \"");
            put_text(entry->filename, put_json_character);
            put("\", \"lineno\": ");
            put_number(entry->line, 10, 1);
        }
        put(entry->filename ? ", \"name\": \"" : "{\"remark\": \"");
        put_text(entry->name, put_json_character);
        put(entry > entries ? "\"}, " : "\"}");
    }
    put(known ? "]" : "");
    put("], \"omitted\": 0, \"details\": {}}\n");
}

/* Returns 0, having written nothing, if this thread is running no op. */
int
report_crash(PyObject *crash_settings, const char *signal_name, const char *description)
{
    PyThreadState *thread = PyGILState_GetThisThreadState();
    Running *running = thread ? innermost_running(current_frame(thread)) : NULL;
    if (running == NULL || !running->label || !PyUnicode_Check(running->label)) {
        return 0;
    }
    settings = crash_settings;
    entry_count = at_start = 0;
    if (is_origin(running->origin)) {
        add_origin(running->origin);
        add_origin(running->within);
    }
    if (PyTuple_GET_ITEM(settings, PRINT_STACK) == Py_True) {
        put_stack(thread, description);
    }
    put_note(running, signal_name);
    flush((int)small_number(PyTuple_GET_ITEM(settings, DESCRIPTOR)));

    PyObject *path = PyTuple_GET_ITEM(settings, REPORT_FILE);
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK;
    int file = PyBytes_Check(path) ? open(PyBytes_AS_STRING(path), flags, 0600) : -1;
    if (file >= 0) {
        put_json(running, signal_name);
        flush(file);
        close(file);
    }
    return 1;
}
#endif
