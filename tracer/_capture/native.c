/* The capture path as one unit, so that every compiler can inline across its files.
   The signal handlers are compiled apart. */
#include "c/audit.c"
#include "c/capture.c"
#include "c/events.c"
#include "c/exceptions.c"
#include "c/module.c"
#include "c/origin.c"
#include "c/queues.c"
#include "c/running.c"
#include "c/sites.c"
#include "c/store.c"
#include "c/trunk.c"
#include "c/variables.c"
