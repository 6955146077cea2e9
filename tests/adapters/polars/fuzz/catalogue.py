"""What the fuzzer's programs are made of. An entry that does not run on the installed Polars is left out.

`<sound|broken>` marks a choice: one entry of a program takes the second, and all others the first.
"""

# By the column that they are called on, and their namespace. Brackets are added where missing.
METHODS = {
    ("f", ""): """
        abs; add(1); sub(1); mul(2); truediv(2); floordiv(2); mod(2); pow(2); neg; alias('z'); arccos;
        arccosh; arcsin; arcsinh; arctan; arctanh; cbrt; ceil; floor; cos; cosh; cot; sin; sinh; tan; tanh;
        degrees; radians; exp; log; log10; log1p; sqrt; sign; round(1); round_sig_figs(1); erf; erfc;
        truncate(1); truncdiv(2); x_log_y(2); clip(0, 1); cum_max; cum_min; cum_prod; cum_sum; cum_count;
        diff; pct_change; dot('f'); drop_nans; fill_nan(0); entropy; ewm_mean(com=1); ewm_std(com=1);
        ewm_var(com=1); ewm_sum(com=1); ewm_mean_by('t', half_life='1d'); ewm_sum_by('t', half_life='1d');
        interpolate; interpolate_by('id'); is_close(0.5); is_finite; is_infinite; is_nan; is_not_nan;
        kurtosis; skew; mean; median; std; var; sum; product; nan_max; nan_min; quantile(0.5);
        approx_quantile(0.5); cut([0.5]); qcut(2); hist(bin_count=2); peak_max; peak_min; lower_bound;
        upper_bound; rolling_kurtosis(4); rolling_skew(3); rolling_max(2); rolling_min(2); rolling_mean(2);
        rolling_median(2); rolling_std(2); rolling_var(2); rolling_sum(2); rolling_rank(2);
        rolling_quantile(0.5, window_size=2); rolling_max_by('t', '2d'); rolling_min_by('t', '2d');
        rolling_mean_by('t', '2d'); rolling_median_by('t', '2d'); rolling_std_by('t', '2d');
        rolling_var_by('t', '2d'); rolling_sum_by('t', '2d'); rolling_rank_by('t', '2d');
        rolling_map(sum, 2); rolling_quantile_by('t', '2d', quantile=0.5); bin_intervals(2);
        bin_quantiles(2); bin_ranks(2)
    """,
    ("i", ""): """
        append(c('k')); approx_n_unique; arg_max; arg_min; arg_sort; arg_unique; backward_fill;
        forward_fill; bitwise_and; bitwise_or; bitwise_xor; bitwise_count_ones; bitwise_count_zeros;
        bitwise_leading_ones; bitwise_leading_zeros; bitwise_trailing_ones; bitwise_trailing_zeros;
        bottom_k(2); top_k(2); bottom_k_by('f', 2); top_k_by('f', 2); cast(pl.Int16); count; drop_nulls;
        eq(1); ne(1); ge(1); gt(1); le(1); lt(1); eq_missing(1); ne_missing(1); extend_constant(1, 2);
        fill_null(0); filter(c('b')); first; last; gather([0]); gather_every(2); get(0); has_nulls; hash;
        head(2); tail(2); limit(2); implode; index_of(1); is_between(1, 3); is_duplicated;
        is_first_distinct; is_last_distinct; is_unique; is_in([1, 2]); is_not_null; is_null; is_empty;
        is_sorted; len; max; min; max_by('f'); min_by('f'); mode; n_unique; null_count; over('k'); rank;
        reinterpret(signed=False); repeat_by('k'); replace(1, 2); replace_strict({1: 2}, default=0);
        reshape((-1, 1)); reverse; rle; rle_id; sample(1); search_sorted(2); shift(1); shuffle; slice(1, 2);
        sort; sort_by('f'); to_physical; unique; unique_counts; value_counts;
        cumulative_eval(pl.element().sum()); pipe(abs); map_batches(abs, pl.Int64);
        map_elements(abs, pl.Int64); map_batches(abs); rolling(index_column='id', period='2i');
        exclude('k')
    """,
    ("id", ""): "set_sorted",
    ("b", ""): "all; any; and_(c('b')); or_(c('b')); xor(c('b')); not_; arg_true",
    ("l", ""): "explode; flatten",
    ("i", "name."): """
        keep; map(str.upper); prefix('p'); suffix('p'); to_lowercase; to_uppercase; replace('i', 'j');
        strip_prefix('p'); strip_suffix('p')
    """,
    ("st", "name."): "map_fields(str.upper); prefix_fields('p'); suffix_fields('p')",
    ("i", "meta."): "undo_aliases",
    ("s", "str."): """
        contains('a'); contains_any(['a']); count_matches('a'); encode('hex'); ends_with('a');
        starts_with('a'); escape_regex; extract('(a)'); extract_all('a'); extract_groups('(a)');
        extract_many(['a']); find('a'); find_many(['a']); head(1); tail(1); join(','); len_bytes; len_chars;
        normalize; pad_end(5); pad_start(5); replace('a', 'b'); replace_all('a', 'b');
        replace_many(['a'], ['b']); reverse; slice(1, 1); split(' '); split_exact(' ', 1); splitn(' ', 2);
        strip_chars; strip_chars_end; strip_chars_start; strip_prefix('a'); strip_suffix('a'); to_lowercase;
        to_titlecase; to_uppercase; zfill(5)
    """,
    ("zip", "str."): "decode('hex'); to_decimal(scale=1); to_integer; to_time('%M', strict=False)",
    ("day", "str."): "to_date('%Y-%m-%d'); to_datetime('%Y-%m-%d'); strptime(pl.Date, '%Y-%m-%d')",
    ("json", "str."): "json_decode(pl.Struct({'a': pl.Int64})); json_path_match('$.a')",
    ("l", "list."): """
        agg(pl.element().sum()); arg_max; arg_min; concat('l'); contains(1); count_matches(1); diff;
        drop_nulls; eval(pl.element() + 1); explode; filter(pl.element() > 1); first; last; gather([0]);
        gather_every(2); get(0); head(1); tail(1); len; max; min; mean; median; n_unique; reverse;
        sample(1); set_difference('l'); set_intersection('l'); set_symmetric_difference('l');
        set_union('l'); shift; slice(1); sort; std; var; sum; to_array(2); to_struct(fields=['p', 'q']);
        unique
    """,
    ("arr", "arr."): """
        agg(pl.element().sum()); arg_max; arg_min; contains(1); count_matches(1); dot('arr');
        eval(pl.element() + 1); explode; first; last; get(0); head(1); tail(1); len; max; min; mean; median;
        n_unique; reverse; shift; slice(1, 1); sort; std; var; sum; to_list; to_struct; unique
    """,
    ("t", "dt."): """
        cast_time_unit('ms'); century; combine(dt.time(1)); date; day; days_in_month; epoch; hour;
        is_leap_year; iso_year; microsecond; millennium; millisecond; minute; month; month_end; month_start;
        nanosecond; offset_by('1d'); ordinal_day; quarter; replace(day=1); replace_time_zone('UTC');
        round('1h'); second; strftime('%Y'); time; timestamp; to_string; truncate('1h'); week; weekday;
        year
    """,
    ("d", "dt."): "add_business_days(1); is_business_day",
    ("tz", "dt."): "base_utc_offset; dst_offset; convert_time_zone('Asia/Tokyo')",
    ("span", "dt."): """
        total_days; total_hours; total_microseconds; total_milliseconds; total_minutes; total_nanoseconds;
        total_seconds
    """,
    ("st", "struct."): """
        field('x'); json_encode; rename_fields(['p', 'q']); with_fields(pl.field('x') + 1); drop(['y']);
        eval(pl.field('x') + 1)
    """,
    ("bin", "bin."): """
        contains(b'1'); decode('hex'); encode('hex'); ends_with(b'0'); starts_with(b'1'); find(b'1');
        get(0); find_many([b'1']); head(1); tail(1); size; slice(1); reinterpret(dtype=pl.Int16)
    """,
    ("cat", "cat."): "ends_with('a'); starts_with('a'); len_bytes; len_chars; slice(1); physical",
}

# By the column that `X` stands for.
FUNCTIONS = {
    "i": """
        pl.max(X); pl.min(X); pl.sum(X); pl.mean(X); pl.median(X); pl.std(X); pl.var(X); pl.count(X);
        pl.n_unique(X); pl.approx_n_unique(X); pl.first(X); pl.last(X); pl.head(X); pl.tail(X);
        pl.implode(X); pl.quantile(X, 0.5); pl.cum_sum(X); pl.cum_count(X); pl.max_horizontal(X, 'k');
        pl.min_horizontal(X, 'k'); pl.sum_horizontal(X, 'k'); pl.mean_horizontal(X, 'k');
        pl.cum_sum_horizontal(X, 'k'); pl.coalesce(X, 'k'); pl.concat_list(X, 'k'); pl.concat_arr(X, 'k');
        pl.concat_str(X, 's'); pl.list(X, 'k'); pl.format('{}', X); pl.struct(X, 'f'); pl.corr(X, 'k');
        pl.cov(X, 'k'); pl.rolling_corr(X, 'k', window_size=2); pl.rolling_cov(X, 'k', window_size=2);
        pl.arctan2(X, 'f'); pl.arg_sort_by(X); pl.date(2024, X, 1); pl.datetime(2024, X, 1); pl.time(X);
        pl.duration(days=X); pl.from_epoch(X); pl.int_ranges(0, X); pl.linear_spaces(0, X, 2);
        pl.fold(pl.lit(0), lambda a, b: a + b, [X]); pl.reduce(lambda a, b: a + b, [X, 'k']);
        pl.cum_fold(pl.lit(0), lambda a, b: a + b, [X]); pl.cum_reduce(lambda a, b: a + b, [X, 'k']);
        pl.map_batches([X], lambda all: all[0], pl.Int64); pl.int_range(c(X).max());
        pl.arange(0, c(X).max()); pl.linear_space(0, c(X).max(), 2); pl.repeat(1, c(X).max());
        pl.ones(c(X).max()); pl.zeros(c(X).max()); pl.len() + c(X); pl.nth(0) + c(X); pl.row_index() + c(X);
        pl.lit(1) + c(X); c(X).first().item();
        pl.when(c(X) > 1).then(1).when(c('b')).then(2).when(c('b')).then(3).otherwise(4);
        pl.when(c('b')).then(c(X) * 2).otherwise(0)
    """,
    "b": """
        pl.all(X); pl.any(X); pl.all_horizontal(X, 'b'); pl.any_horizontal(X, 'b'); pl.arg_where(c(X));
        pl.concat_list(X).list.all(); pl.concat_list(X).list.any(); pl.concat_arr(X).arr.all();
        pl.concat_arr(X).arr.any()
    """,
    "s": "pl.concat_list(X).list.join(','); pl.concat_arr(X).arr.join(','); pl.concat_list(X).list.item()",
    "d": """
        pl.business_day_count(X, 'd'); pl.date_ranges(X, 'd'); pl.date_range(c(X).min(), c('d').max());
        pl.datetime_ranges(X, 'd'); pl.datetime_range(c(X).min(), c('d').max())
    """,
    "t": "pl.time_ranges(c(X).dt.time()); pl.time_range(c(X).dt.time().min())",
}

# Each is written on the lines that ` .` parts, and the last of them fails.
DATA_FAULTS = """
    c('<num|dirty>') .cast(pl.Int64); c('<zip|dirty>') .cast(pl.Float64); c('<i|big>') .cast(pl.Int8);
    c('<zip|dirty>') .str.strip_chars() .cast(pl.Int32);
    c('<num|dirty>') .str.replace(',', '') .cast(pl.Int64); c('<day|badday>') .str.to_date('%Y-%m-%d');
    c('<day|badday>') .str.to_datetime('%Y-%m-%d'); c('<day|badday>') .cast(pl.Date);
    c('<day|s>') .str.to_date(); c('<zip|dirty>') .str.to_integer();
    c('<num|dirty>') .cast(pl.Enum(list('123456')));
    c('<num|dirty>') .replace_strict(list('123456'), range(6));
    c('<json|s>') .str.json_decode(pl.Struct({'a': pl.Int64})); c('<zip|dirty>') .str.decode('hex');
    c('s') .str.contains('<a|(a>'); c('s') .str.extract('<(a)|(a>');
    c('s') .str.replace_all('<[a]|[a>', ''); c('<l|ragged>') .list.get(1);
    c('s') .str.split(' ') .list.get(<1|2>); c('<l|ragged>') .list.to_array(2);
    c('<l|ragged>') .list.gather([1]); c('arr') .arr.get(<1|2>); c('i') .get(<0|999>);
    c('<t|gapt>') .dt.replace_time_zone('Europe/Berlin'); c('t') .dt.truncate('<1h|1hour>');
    c('t') .dt.offset_by('<1d|1day>'); c('t') .dt.strftime('<%Y|%Q>');
    c('tz') .dt.convert_time_zone('<UTC|Mars>'); c('st') .struct.field('<x|z>'); c('<i|gap>') .drop_nulls();
    c('<id|k>') .unique(); c('i') .filter(c('id') > <0|2>); c('<num|dirty>') .map_elements(parse, pl.Int64);
    c('<zip|dirty>') .map_batches(parse_all, pl.Int64); c('i') .map_batches(abs, pl.<Int64|String>);
    c('<num|dirty>') .str.split(' ') .list.eval(pl.element().cast(pl.Int64));
    c('<num|dirty>') .str.split(' ') .cast(pl.List(pl.Int64)); c('<i|s>') .eq(1); c('<t|tz>') .gt(c('t'));
    c('<i|s>') .is_in([1, 2]); c('<i|s>') .mul(2); c('<f|k>') .qcut(<2|6>); c('i') .sample(<1|999>);
    pl.date(2024, 2, c('i') + <0|25>); c('<f|s>') .quantile(0.5); c('f') .quantile(<0.5|50>);
    pl.fold(pl.lit(0), lambda a, b: parse_all(b), ['<num|dirty>'], return_dtype=pl.Int64)
"""

# Each keeps the table's columns. `NEW` is a fresh name. The line with a choice fails.
STEPS = """
    lf .sort('<id|absent>'); lf .sort(c('<num|dirty>').cast(pl.Int64)); lf .filter(c('<i|s>') > 0);
    lf .filter(c('<b|i>') | True); lf .remove(c('<i|absent>') < 0); lf .head(999); lf .limit(999);
    lf .tail(999); lf .slice(0, 999); lf .reverse() .reverse(); lf .cache(); lf .clone(); lf .lazy();
    lf .gather_every(1); lf .pipe(lambda same: same); lf .unique('<id|absent>', maintain_order=True);
    lf .drop_nulls('<id|absent>'); lf .drop_nans('<f|absent>'); lf .with_row_index('<NEW|id>');
    lf .set_sorted('<id|absent>'); lf .shift(0); lf .fill_nan(0);
    lf .top_k(999, by='<id|absent>') .sort('id'); lf .bottom_k(999, by='<id|absent>') .sort('id');
    lf .with_columns(NEW=1) .drop('<NEW|absent>');
    lf .with_columns(NEW=1) .rename({'<NEW|absent>': 'NEWr'});
    lf .with_columns(NEW='big') .cast({'NEW': pl.<Int16|Int8>}); lf .select(pl.all(), <NEW=|>c('id'));
    lf .with_columns_seq(NEW=c('<i|absent>')); lf .select_seq(pl.all(), NEW=c('<i|absent>'));
    lf .with_columns(NEW=pl.struct(NEWx='i')) .unnest('<NEW|i>'); lf .select(pl.exclude('NEW'));
    lf .with_columns(NEW=pl.concat_list('i')) .explode('<NEW|absent>');
    lf .update(side(), on='<id|absent>');
    lf .join(side().rename({'v': 'NEW'}), left_on='<id|s>', right_on='id', maintain_order='left');
    lf .join(lf.select(at='<id|k>', NEW='i'), left_on='id', right_on='at', how='left', validate='m:1');
    lf .join_asof(side().select(NEW='<id|v>'), left_on='id', right_on='NEW');
    lf .join_where(side().select(NEW='id'), c('<id|absent>') == c('NEW')) .sort('id');
    lf .map_batches(lambda frame: checked(frame, '<num|dirty>'), projection_pushdown=False);
    lf .pipe_with_schema(lambda same, schema: same); lf .merge_sorted(lf.clear(), '<id|absent>');
    lf .sql('SELECT *, CAST(<num|dirty> AS BIGINT) AS NEW FROM self');
    lf .sql('SELECT * FROM /* all of */ self WHERE id > 0');
    pl.SQLContext(rows=lf, k=side()).execute('SELECT * FROM -- every row' + chr(10) + 'rows');
    pl.concat([lf, lf.head(0)<|.drop('i')>]); pl.union([lf, lf.head(0)<|.drop('i')>]) .sort('id');
    pl.concat([lf, side().select(NEW='v')], how='horizontal');
    lf .match_to_schema(<lf.collect_schema()|{'id': pl.Int64}>)
"""

# Each gives a small frame, which is then joined to the table as one row.
BRANCHES = """
    lf .group_by('<k|absent>') .len(); lf .group_by('k') .agg(c('<num|dirty>').cast(pl.Int64).sum());
    lf .group_by('k') .agg(c('<i|s>').abs().sum(), <NEW=|>c('i').max()); lf .group_by('k') .all();
    lf .select('k', 'i') .group_by('k') .sum(); lf .select('k', 'i') .group_by('k') .mean();
    lf .select('k', 'i') .group_by('k') .median(); lf .select('k', 'i') .group_by('k') .min();
    lf .select('k', 'i') .group_by('k') .max(); lf .select('k', 'i') .group_by('k') .n_unique();
    lf .select('k', 'i') .group_by('k') .quantile(0.5); lf .group_by('k') .first();
    lf .group_by('k') .last(); lf .select('k', 'i') .group_by('k') .head(1);
    lf .select('k', 'i') .group_by('k') .tail(1);
    lf .group_by('k') .having(c('<i|absent>').sum() > 0) .len();
    lf .group_by('k') .map_groups(lambda frame: checked(frame, '<num|dirty>'), None);
    lf .rolling('<id|i>', period='2i') .agg(pl.len());
    lf .group_by_dynamic('<id|i>', every='2i') .agg(pl.len()); lf .select('i') .sum();
    lf .select('i') .mean(); lf .select('i') .median(); lf .select('i') .min(); lf .select('i') .max();
    lf .select('i') .std(); lf .select('i') .var(); lf .select('i') .quantile(0.5); lf .count();
    lf .null_count(); lf .first(); lf .last(); lf .select('gap') .fill_null(0);
    lf .select('gap') .interpolate(); lf .gather([<0|999>]); lf .unpivot(['i', '<k|l>'], index='id');
    lf .with_columns(NEW='l') .explode('NEW', '<l|ragged>');
    lf .pivot('k', [1, 2], index='<id|b>', values='i');
    pl.scan_csv(folder / '<side|dirty>.csv', schema={'id': pl.Int64, 'v': pl.Int64});
    pl.scan_csv(folder / '<side|ragged>.csv'); pl.scan_csv(folder / '<other|absent>.csv');
    pl.scan_parquet(folder / '<good|corrupt>/second.parquet');
    pl.scan_parquet(folder / 'table.parquet') .filter(c('<num|dirty>').cast(pl.Int64) > 0);
    pl.scan_ipc(folder / 'table.ipc') .filter(c('<i|big>').cast(pl.Int8) > 0);
    pl.scan_csv(folder / 'side.csv') .filter(c('v').replace_strict(range(<7|3>), range(<7|3>)) > 0);
    pl.scan_parquet(folder / '<good|corrupt>/*.parquet');
    pl.scan_parquet(folder / '<good|mixed>/*.parquet'); pl.scan_ndjson(folder / '<side|absent>.ndjson');
    pl.scan_ipc(folder / '<table|absent>.ipc'); pl.scan_lines(folder / '<side|absent>.csv');
    pl.defer(lambda: pl.DataFrame({'v': [parse('<1|x>')]}), schema={'v': pl.Int64})
"""

# Each keeps the table's columns, and the line with a choice loses `planted`.
DROPS = """
    lf .drop('<spare|planted>'); lf .rename({'<spare|planted>': 'NEW'});
    lf .select(pl.exclude('<spare|planted>')); lf .select([*BASE, '<planted|spare>']);
    lf .select([*BASE, c('planted').alias('<planted|NEW>')]); lf .drop(cs.starts_with('<spare|plant>'));
    lf .rename(lambda name: name.replace('<spare|planted>', 'NEW'));
    lf .group_by('id', maintain_order=True) .agg(pl.exclude('<spare|planted>').first());
    lf .unpivot('spare', index=[*BASE<, 'planted'|>], variable_name='NEWa', value_name='NEWb');
    lf .sql('SELECT * EXCLUDE <spare|planted> FROM self');
    lf.drop('planted')<.join(lf.select('id', 'planted'), on='id', maintain_order='left')|>
"""

# The line with a choice gives `planted` the type of the column OTHER, or makes it text.
CHANGES_OF_TYPE = """
    lf .cast({'planted': <TYPES['COLUMN']|pl.String>});
    lf .with_columns(c('planted') .cast(<TYPES['COLUMN']|pl.String>) .reverse() .reverse());
    lf .with_columns(cs.starts_with('plant') .cast(<TYPES['COLUMN']|pl.String>));
    lf .with_columns(planted=<c('planted')|pl.lit('a')>); lf .with_columns(planted='<COLUMN|OTHER>');
    lf .with_columns(planted=c('<COLUMN|OTHER>').shift(0));
    lf .drop('planted') .with_columns(NEW='COLUMN', NEWb='OTHER') .rename({'<NEW|NEWb>': 'planted'});
    lf .drop('planted') .join( (table() .select('id', planted='<COLUMN|OTHER>').lazy()), on='id') .sort('id')
"""
