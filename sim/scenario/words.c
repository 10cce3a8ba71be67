/* Reads the words of a statement: keywords, numbers, durations, hosts, labels and settings. */
#include "sim/scenario/grammar.h"

#include <float.h>
#include <string.h>

#define MAX_UNKNOWN_ADDRESSES 65536

bool parse_fail(struct parser *parser, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    ibway_problems_add(parser->problems, parser->statement->line, IBWAY_PROBLEM_ERROR, "%s",
                       message);
    return false;
}

bool parse_misused(struct parser *parser, const char *complaint)
{
    static const char *const subjects[] = {"", "HOSTS ", "HOST "};
    const struct statement_form *form = parser->statement->form;

    return parse_fail(parser, "%s; the form is: %s%s%s%s", complaint, subjects[form->subject],
                      form->verb, *form->arguments ? " " : "", form->arguments);
}

char *take_word(struct parser *parser, const char *what)
{
    if (*parser->words)
        return *parser->words++;

    g_autofree char *complaint = g_strconcat(what, " is missing", NULL);

    parse_misused(parser, complaint);
    return NULL;
}

bool word_is(const char *word, const char *keyword)
{
    return word && g_ascii_strcasecmp(word, keyword) == 0;
}

bool take_if(struct parser *parser, const char *keyword)
{
    bool found = word_is(*parser->words, keyword);

    parser->words += found;
    return found;
}

bool take_keyword(struct parser *parser, const char *keyword)
{
    g_autofree char *what = g_strdup_printf("'%s'", keyword);
    const char *word = take_word(parser, what);

    if (!word || word_is(word, keyword))
        return word;

    g_autofree char *complaint = g_strdup_printf("expected %s, not '%.80s'", what, word);

    return parse_misused(parser, complaint);
}

bool take_choice(struct parser *parser, const char *what, const char *const *choices,
                 unsigned *choice)
{
    struct ibway_nearest nearest = {.word = take_word(parser, what)};

    if (!nearest.word)
        return false;
    for (*choice = 0; choices[*choice]; ++*choice)
        if (word_is(nearest.word, choices[*choice]))
            return true;
    for (size_t i = 0; choices[i]; i++)
        ibway_nearest_offer(&nearest, choices[i]);

    g_autofree char *all = g_strjoinv(", ", (char **)choices);

    return parse_fail(parser, "'%.80s' is not %s%s%s", nearest.word, what,
                      nearest.best ? ibway_nearest_hint(&nearest) : "; choose from ",
                      nearest.best ? "" : all);
}

bool read_number(struct parser *parser, const char *word, const char *what, uint64_t min,
                 uint64_t max, uint64_t *value)
{
    if (ibway_parse_number(word, max, value) && *value >= min)
        return true;
    return parse_fail(parser,
                      "%s must be a whole number from %" G_GUINT64_FORMAT " to %" G_GUINT64_FORMAT
                      ", not '%.80s'",
                      what, min, max, word);
}

bool take_number(struct parser *parser, const char *what, uint64_t min, uint64_t max,
                 uint64_t *value)
{
    const char *word = take_word(parser, what);

    return word && read_number(parser, word, what, min, max, value);
}

/* The first `length` bytes as a decimal times `unit`, if that is whole. Too large gives `max` + 1.
 */
static bool scale_decimal(const char *word, size_t length, uint64_t unit, uint64_t max,
                          uint64_t *value)
{
    char *end;
    long double scaled = (long double)g_ascii_strtod(word, &end) * unit;

    *value = scaled > max ? max + 1 : (uint64_t)(scaled + 0.5L);
    return length && end == word + length &&
           (*value > max || ABS(scaled - *value) <= scaled * DBL_EPSILON);
}

bool read_duration(struct parser *parser, const char *word, uint64_t *ns)
{
    static const struct {
        const char *name;
        uint64_t ns;
    } units[] = {{"ns", 1},           {"us", IBWAY_US},    {"ms", IBWAY_MS},
                 {"s", IBWAY_SECOND}, {"m", IBWAY_MINUTE}, {"h", 60 * IBWAY_MINUTE}};
    size_t length = strspn(word, "0123456789.");

    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        if (!word_is(word + length, units[i].name))
            continue;
        if (!scale_decimal(word, length, units[i].ns, SCENARIO_MAX_TIME_NS, ns))
            break;
        return *ns <= SCENARIO_MAX_TIME_NS ||
               parse_fail(parser, "'%.80s' is longer than the limit of a year", word);
    }
    return parse_fail(parser,
                      "'%.80s' is not a duration: write a number and its unit (ns, us, ms, s, m "
                      "or h), as in 1.5s",
                      word);
}

bool take_duration(struct parser *parser, uint64_t *ns)
{
    const char *word = take_word(parser, "the duration");

    return word && read_duration(parser, word, ns);
}

bool read_delay(struct parser *parser, char *word, struct delay_range *range)
{
    char *dots = strstr(word, "..");

    if (dots)
        *dots = '\0';
    if (!read_duration(parser, word, &range->min_ns) ||
        !read_duration(parser, dots ? dots + 2 : word, &range->max_ns))
        return false;
    return range->min_ns <= range->max_ns ||
           parse_fail(parser, "the range runs backwards: write MIN..MAX");
}

bool read_percent(struct parser *parser, const char *word, uint32_t *ppm)
{
    size_t length = strspn(word, "0123456789.");
    uint64_t value;

    if (strcmp(word + length, "%") != 0 ||
        !scale_decimal(word, length, FABRIC_CERTAIN / 100, FABRIC_CERTAIN, &value) ||
        value > FABRIC_CERTAIN)
        return parse_fail(
            parser, "'%.80s' is not a percentage from 0%% to 100%%, with at most four decimals",
            word);
    *ppm = (uint32_t)value;
    return true;
}

bool read_pkey(struct parser *parser, const char *word, uint16_t *pkey)
{
    uint64_t value = IBWAY_PKEY_FULL | IBWAY_PKEY_DEFAULT;

    if (!word_is(word, "default") &&
        !(ibway_parse_hex(word, UINT16_MAX, &value) && value & IBWAY_PKEY_DEFAULT))
        return parse_fail(parser,
                          "'%.80s' is not a partition key: write 0x0001 to 0x7fff, with or "
                          "without the top bit",
                          word);
    *pkey = (uint16_t)value;
    return true;
}

bool read_hosts(struct parser *parser, const char *word, struct host_set *set)
{
    return host_set_parse(set, word, parser->topology, parser->statement->line, parser->problems);
}

bool take_hosts(struct parser *parser, struct host_set *set)
{
    const char *word = take_word(parser, "the host list");

    return word && read_hosts(parser, word, set);
}

bool take_one_host(struct parser *parser, struct host_set *set)
{
    return take_hosts(parser, set) &&
           (set->count == 1 || parse_fail(parser, "'%.80s' must be one host, and is %u",
                                          parser->words[-1], set->count));
}

bool check_port(struct parser *parser, uint64_t ordinal)
{
    const struct host_set *hosts = &parser->statement->hosts;

    for (uint32_t i = 0; ordinal > 1 && i < hosts->count; i++) {
        const struct topology_host *host = &parser->topology->hosts[host_set_at(hosts, i)];

        if (ordinal > host->ports->len)
            return parse_fail(parser, "%s has no port %" G_GUINT64_FORMAT ": it has %u", host->name,
                              ordinal, host->ports->len);
    }
    return true;
}

static const char *after_prefix(const char *word, const char *prefix)
{
    return g_ascii_strncasecmp(word, prefix, strlen(prefix)) == 0 ? word + strlen(prefix) : NULL;
}

/* Leaves `addr` as IBWAY_ADDR_NONE if the word is not meant as a literal. */
static bool read_literal(struct parser *parser, const char *word, struct ibway_addr *addr)
{
    const char *name = after_prefix(word, "name:"), *lid = after_prefix(word, "lid:");
    const char *gid = after_prefix(word, "gid:");
    uint64_t number;

    if (name)
        return (strlen(name) < IBWAY_ADDR_SIZE && ibway_addr_set(addr, IBWAY_ADDR_NAME, name)) ||
               parse_fail(parser, "a name has from 1 to 63 bytes");
    if (lid) {
        if (!read_number(parser, lid, "a LID", 0, UINT16_MAX, &number))
            return false;
        *addr = ibway_addr_of_lid((uint16_t)number);
    } else if (gid) {
        if (!ibway_addr_parse(addr, gid) || addr->type != IBWAY_ADDR_IPV6)
            return parse_fail(parser, "'%.80s' is not a GID such as fe80::2:c903:0:101", gid);
        addr->type = IBWAY_ADDR_GID;
    } else if (!ibway_addr_parse(addr, word) || !ibway_addr_is_ip(addr)) {
        *addr = (struct ibway_addr){0};
    }
    return true;
}

static bool names_a_port(const struct parser *parser, const char *word)
{
    const char *dash = strrchr(word, '-');
    g_autofree char *host = dash ? g_strndup(word, (size_t)(dash - word)) : NULL;
    uint64_t number;

    return host && ibway_parse_number(dash + 1, UINT16_MAX, &number) &&
           topology_find_host(parser->topology, host) &&
           !topology_find_host(parser->topology, word);
}

bool take_targets(struct parser *parser, struct targets *targets)
{
    const char *word = take_word(parser, "the target");
    uint64_t count = 1;

    if (!word || !read_literal(parser, word, &targets->literal))
        return false;
    if (targets->literal.type != IBWAY_ADDR_NONE) {
        targets->type = TARGETS_LITERAL;
    } else if (word_is(word, "random")) {
        targets->type = TARGETS_RANDOM;
        if (!take_number(parser, "the number of other hosts", 1, parser->topology->host_count - 1,
                         &count))
            return false;
    } else if (word_is(word, "unknown") && *parser->words && g_ascii_isdigit(**parser->words)) {
        targets->type = TARGETS_UNKNOWN;
        if (!take_number(parser, "the number of addresses", 1, MAX_UNKNOWN_ADDRESSES, &count))
            return false;
    } else if (names_a_port(parser, word)) {
        return parse_fail(parser, "'%.80s' is no host; for a port's name, write name:%.80s", word,
                          word);
    } else {
        targets->type = TARGETS_HOSTS;
        if (!read_hosts(parser, word, &targets->hosts))
            return false;
        count = targets->hosts.count;
    }
    targets->count = (uint32_t)count;
    return true;
}

bool take_new_label(struct parser *parser, uint64_t requests)
{
    const char *name = take_keyword(parser, "as") ? take_word(parser, "the label") : NULL;
    struct scenario *scenario = parser->scenario;

    if (!name || !scenario)
        return name;

    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(parser->label_numbers, name));

    if (number)
        return parse_fail(parser, "the label '%.80s' is repeated from line %u", name,
                          scenario->labels[number - 1].line);
    if (!*name || !g_utf8_validate(name, -1, NULL))
        return parse_fail(parser, "a label must be UTF-8 text");
    if (requests > SCENARIO_MAX_REQUESTS - scenario->requests)
        return parse_fail(parser,
                          "this line's %" G_GUINT64_FORMAT
                          " requests take the scenario past the limit of %" G_GUINT64_FORMAT,
                          requests, SCENARIO_MAX_REQUESTS);
    /* The array doubles whenever its count is a power of two. */
    if ((scenario->label_count & (scenario->label_count - 1)) == 0)
        scenario->labels =
            g_renew(struct label, scenario->labels, 2 * (size_t)scenario->label_count + 1);

    struct label *label = &scenario->labels[scenario->label_count];

    *label = (struct label){g_strdup(name), parser->statement->line, requests};
    parser->statement->label = scenario->label_count++;
    scenario->requests += requests;
    g_hash_table_insert(parser->label_numbers, label->name,
                        GUINT_TO_POINTER(scenario->label_count));
    return true;
}

bool take_label(struct parser *parser)
{
    struct ibway_nearest nearest = {.word = take_word(parser, "the label")};
    const struct scenario *scenario = parser->scenario;

    if (!nearest.word || !scenario)
        return nearest.word;

    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(parser->label_numbers, nearest.word));

    parser->statement->label = number - 1;
    if (number)
        return true;
    for (uint32_t i = 0; i < scenario->label_count; i++)
        ibway_nearest_offer(&nearest, scenario->labels[i].name);
    return parse_fail(parser, "no earlier line has the label '%.80s'%s", nearest.word,
                      ibway_nearest_hint(&nearest));
}

static bool read_setting(struct parser *parser, struct setting *setting)
{
    uint32_t ppm = 0;
    uint16_t pkey = 0;
    bool ok = true;

    switch (setting->type) {
    case SETTING_NUMBER:
        return read_number(parser, setting->text, setting->key, setting->min, setting->max,
                           &setting->value);
    case SETTING_DURATION:
        return read_duration(parser, setting->text, &setting->value);
    case SETTING_PKEY:
        ok = read_pkey(parser, setting->text, &pkey);
        setting->value = pkey;
        break;
    case SETTING_PERCENT:
        ok = read_percent(parser, setting->text, &ppm);
        setting->value = ppm;
        break;
    case SETTING_FLAG:
    case SETTING_TEXT:
        setting->value = 1;
    }
    return ok;
}

static bool take_setting(struct parser *parser, struct setting *settings, size_t count)
{
    char *word = *parser->words++;
    char *equals = strchr(word, '=');
    g_autofree char *key = g_strndup(word, MIN(strcspn(word, "="), 80));
    struct ibway_nearest nearest = {.word = key};

    for (struct setting *setting = settings; setting < settings + count; setting++) {
        if (!word_is(key, setting->key))
            continue;
        if (setting->text)
            return parse_fail(parser, "'%s' is given twice", setting->key);
        if (setting->type == SETTING_FLAG && equals)
            return parse_fail(parser, "'%s' takes no value", setting->key);
        if (setting->type != SETTING_FLAG && (!equals || !equals[1]))
            return parse_fail(parser, "write %s=VALUE, with no spaces", setting->key);
        setting->text = equals ? equals + 1 : word;
        return read_setting(parser, setting);
    }
    for (size_t i = 0; i < count; i++)
        ibway_nearest_offer(&nearest, settings[i].key);

    g_autofree char *complaint = g_strdup_printf("unknown setting '%s'", key);

    return nearest.best ? parse_fail(parser, "%s%s", complaint, ibway_nearest_hint(&nearest))
                        : parse_misused(parser, complaint);
}

bool take_settings(struct parser *parser, struct setting *settings, size_t count)
{
    while (*parser->words && !word_is(*parser->words, "as") && !word_is(*parser->words, "by"))
        if (!take_setting(parser, settings, count))
            return false;
    for (size_t i = 0; i < count; i++) {
        if (settings[i].required && !settings[i].text) {
            g_autofree char *complaint = g_strdup_printf("%s= is missing", settings[i].key);

            return parse_misused(parser, complaint);
        }
    }
    return true;
}

bool take_option(struct parser *parser, struct statement *statement)
{
    const char *option = take_word(parser, "the option");
    const char *value = option ? take_word(parser, "the option's value") : NULL;
    struct ibway_options options;

    ibway_options_init(&options);
    if (!value || !ibway_options_set(&options, option, value, statement->line, parser->problems))
        return false;

    char *both = g_strconcat(option, " ", value, NULL);

    both[strlen(option)] = '\0';
    statement->extra = both;
    statement->set.option = both;
    statement->set.value = both + strlen(option) + 1;
    return true;
}

bool read_speed(struct parser *parser, const char *word, const struct link_speed **speed)
{
    struct ibway_nearest nearest = {.word = word};

    *speed = link_speed_find(word, &nearest);
    return *speed || parse_fail(parser, "unknown link speed '%.80s' (they run from SDR to XDR)%s",
                                word, ibway_nearest_hint(&nearest));
}

bool take_guid(struct parser *parser, uint64_t *guid)
{
    const char *word = take_word(parser, "the GUID");

    return word && ((ibway_parse_hex(word, UINT64_MAX, guid) && *guid) ||
                    parse_fail(parser, "'%.80s' is not a GUID such as 0x0002c90300a1b2c3", word));
}
