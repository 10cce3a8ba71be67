/* Reads a whole scenario: its fabric first, then its header and its timed lines in order. */
#include "sim/input.h"
#include "sim/scenario/grammar.h"

#include <string.h>

#define MAX_PROBLEMS 20

struct loader {
    struct parser parser;
    GArray *header;
    GArray *timed;
    uint64_t time_ns;
    bool past_header;
};

static size_t problem_count(const struct loader *loader)
{
    return loader->parser.problems->errors + loader->parser.problems->warnings;
}

static bool take_time(struct loader *loader)
{
    struct parser *parser = &loader->parser;
    const char *word = *parser->words++;
    bool relative = *word == '+';
    uint64_t ns;

    if (!read_duration(parser, word + relative, &ns))
        return false;
    if (!relative && ns < loader->time_ns)
        return parse_fail(parser, "%.80s is before the time of the line above", word);
    ns += relative ? loader->time_ns : 0;
    if (ns > SCENARIO_MAX_TIME_NS)
        return parse_fail(parser, "this line is past the limit of a year");
    parser->statement->at_ns = loader->time_ns = ns;
    return true;
}

/* Later lines should not also be blamed for a label whose own line was bad. */
static void salvage_label(struct parser *parser, char **words)
{
    struct ibway_problems ignored = {0}, *problems = parser->problems;

    parser->problems = &ignored;
    for (parser->words = words; parser->statement->form && *parser->words; parser->words++)
        if (word_is(parser->words[0], "as") && parser->words[1] && !parser->words[2])
            break;
    if (word_is(*parser->words, "as"))
        take_new_label(parser, 0);
    parser->problems = problems;
    ibway_problems_clear(&ignored);
}

static void read_statement(struct loader *loader)
{
    struct parser *parser = &loader->parser;
    char **words = parser->words;
    bool timed = g_ascii_isdigit(**words) || (**words && strchr("+-.", **words));
    bool ok = (!timed || take_time(loader)) && statement_read(parser, !timed);

    if (ok && !timed && loader->past_header)
        ok = parse_fail(parser, "header lines go before the timed lines");
    loader->past_header |= timed;
    if (ok) {
        g_array_append_vals(timed ? loader->timed : loader->header, parser->statement, 1);
        return;
    }
    salvage_label(parser, words);
    statement_clear(parser->statement);
}

static void read_fabric_line(struct loader *loader)
{
    struct parser *parser = &loader->parser;

    if (!word_is(*parser->words, "fabric"))
        return;
    if (!parser->fabric_line)
        parser->fabric_line = parser->statement->line;
    statement_read(parser, true);
    statement_clear(parser->statement);
}

static void read_other_line(struct loader *loader)
{
    struct parser *parser = &loader->parser;

    if (!word_is(*parser->words, "fabric"))
        read_statement(loader);
    else if (loader->past_header)
        parse_fail(parser, "header lines go before the timed lines");
}

/* Without a fabric no other line can be judged, but one of them may be a misspelt `fabric`. */
static void find_misspelt_fabric(struct loader *loader)
{
    struct ibway_nearest nearest = {.word = *loader->parser.words};

    ibway_nearest_offer(&nearest, "fabric");
    if (nearest.best)
        parse_fail(&loader->parser, "'%.80s' is not a header line%s", nearest.word,
                   ibway_nearest_hint(&nearest));
}

static bool each_line(struct loader *loader, const char *text, size_t size,
                      void (*visit)(struct loader *loader))
{
    struct parser *parser = &loader->parser;
    struct ibway_lines lines;
    char *words[STATEMENT_MAX_WORDS + 1];
    char *line;

    ibway_lines_open(&lines, text, size);
    while (problem_count(loader) < MAX_PROBLEMS &&
           (line = ibway_lines_next(&lines, parser->problems))) {
        struct statement statement = {.line = lines.number};

        parser->statement = &statement;
        if (statement_split(parser, line, words) && words[0])
            visit(loader);
        parser->statement = NULL;
        parser->words = NULL;
    }
    ibway_lines_close(&lines);
    return problem_count(loader) == 0;
}

static const char *missing_fabric_advice(const char *text, size_t size)
{
    struct ibway_problems problems = {0};
    struct topology *topology = topology_parse(text, size, &problems);
    const char *advice = topology ? "this is a topology, not a scenario; write a scenario with "
                                    "'fabric file PATH', or give it to --fabric"
                                  : "there is no fabric line, such as 'fabric fat-tree hosts=64'";

    topology_free(topology);
    ibway_problems_clear(&problems);
    return advice;
}

static bool read_fabric(struct loader *loader, const char *text, size_t size)
{
    struct parser *parser = &loader->parser;
    struct scenario *scenario = parser->scenario;

    if (!each_line(loader, text, size, read_fabric_line))
        return false;
    if (parser->fabric_file && !scenario->topology)
        scenario->topology = topology_load(parser->fabric_file, &parser->file_error);
    else if (!parser->fabric_line && each_line(loader, text, size, find_misspelt_fabric))
        ibway_problems_add(parser->problems, 1, IBWAY_PROBLEM_ERROR, "%s",
                           missing_fabric_advice(text, size));
    parser->topology = scenario->topology;
    return scenario->topology;
}

struct option_use {
    uint32_t hosts; /* that have this set of options */
    uint32_t chosen;
    uint32_t becomes;
};

/* A set of options is copied only when a line is for some of its hosts but not all. */
static void set_option(struct scenario *scenario, GArray *sets, const struct statement *line)
{
    struct option_use *uses = g_new0(struct option_use, sets->len);
    uint32_t *set_of = scenario->options_of_host;
    struct ibway_problems none = {0};

    for (uint32_t i = 0; i < scenario->topology->host_count; i++) {
        uses[set_of[i]].hosts++;
        uses[set_of[i]].chosen += host_set_has(&line->hosts, i);
    }
    for (guint i = 0, count = sets->len; i < count; i++) {
        struct ibway_options options = g_array_index(sets, struct ibway_options, i);

        if (!uses[i].chosen)
            continue;
        ibway_options_set(&options, line->set.option, line->set.value, line->line, &none);
        uses[i].becomes = uses[i].chosen == uses[i].hosts ? i : sets->len;
        g_array_set_size(sets, MAX(sets->len, uses[i].becomes + 1));
        g_array_index(sets, struct ibway_options, uses[i].becomes) = options;
    }
    for (uint32_t i = 0; i < line->hosts.count; i++) {
        uint32_t *set = &set_of[host_set_at(&line->hosts, i)];

        *set = uses[*set].becomes;
    }
    ibway_problems_clear(&none);
    g_free(uses);
}

static void settle_options(struct scenario *scenario)
{
    GArray *sets = g_array_new(false, false, sizeof(struct ibway_options));

    g_array_set_size(sets, 1);
    ibway_options_init(&g_array_index(sets, struct ibway_options, 0));
    scenario->options_of_host = g_new0(uint32_t, scenario->topology->host_count);
    for (size_t i = 0; i < scenario->header_count; i++)
        if (scenario->header[i].type == STATEMENT_SET)
            set_option(scenario, sets, &scenario->header[i]);
    scenario->options = (struct ibway_options *)(void *)g_array_free(sets, false);
}

static struct statement *take_statements(GArray *array, size_t *count)
{
    *count = array->len;
    return (struct statement *)(void *)g_array_free(array, false);
}

/* Whether header lines conflict shows only when they are applied, so that is tried once here. */
static bool try_header(const struct scenario *scenario, struct ibway_problems *problems)
{
    struct fabric *fabric = fabric_new(scenario->topology, scenario->seed);

    for (size_t i = 0; i < scenario->header_count; i++) {
        g_autoptr(GError) error = NULL;

        if (!scenario_apply(fabric, &scenario->header[i], &error))
            ibway_problems_add(problems, scenario->header[i].line, IBWAY_PROBLEM_ERROR, "%s",
                               error->message);
    }
    fabric_free(fabric);
    return !problems->errors;
}

struct scenario *scenario_parse(const char *text, size_t size, const char *name,
                                const char *fabric_file, GError **error)
{
    g_autoptr(GHashTable) label_numbers = g_hash_table_new(g_str_hash, g_str_equal);
    struct scenario *scenario = g_new(struct scenario, 1);
    struct ibway_problems problems = {0};
    struct loader loader = {
        .parser = {.scenario = scenario,
                   .problems = &problems,
                   .label_numbers = label_numbers,
                   .fabric_file = fabric_file},
        .header = g_array_new(false, false, sizeof(struct statement)),
        .timed = g_array_new(false, false, sizeof(struct statement)),
    };

    *scenario = (struct scenario){.name = g_strdup(name), .seed = 1};

    bool ok = read_fabric(&loader, text, size) && each_line(&loader, text, size, read_other_line);

    scenario->header = take_statements(loader.header, &scenario->header_count);
    scenario->statements = take_statements(loader.timed, &scenario->statement_count);
    if (!name)
        scenario->name = g_strdup("scenario");
    ok = ok && scenario_load_policies(scenario, &loader.parser.file_error);
    if (ok && (!scenario->checks_header || try_header(scenario, &problems))) {
        settle_options(scenario);
        return scenario;
    }
    if (loader.parser.file_error)
        g_propagate_error(error, loader.parser.file_error);
    else
        input_report(error, scenario->name, &problems);
    ibway_problems_clear(&problems);
    scenario_free(scenario);
    return NULL;
}

struct scenario *scenario_load(const char *path, const char *fabric_file, GError **error)
{
    size_t size;
    g_autofree char *text = input_read(path, SCENARIO_MAX_FILE_SIZE, &size, error);

    return text ? scenario_parse(text, size, path, fabric_file, error) : NULL;
}

void scenario_free(struct scenario *scenario)
{
    if (!scenario)
        return;
    for (size_t i = 0; i < scenario->header_count; i++)
        statement_clear(&scenario->header[i]);
    for (size_t i = 0; i < scenario->statement_count; i++)
        statement_clear(&scenario->statements[i]);
    for (uint32_t i = 0; i < scenario->label_count; i++)
        g_free(scenario->labels[i].name);
    host_set_clear(&scenario->stopped);
    for (size_t i = 0; i < G_N_ELEMENTS(scenario->policies); i++) {
        if (!scenario->policies[i].is_shared)
            policy_free(scenario->policies[i].policy);
        g_free(scenario->policies[i].partitions_path);
        g_free(scenario->policies[i].qos_path);
    }
    topology_free(scenario->topology);
    g_free(scenario->header);
    g_free(scenario->statements);
    g_free(scenario->labels);
    g_free(scenario->options);
    g_free(scenario->options_of_host);
    g_free(scenario->name);
    g_free(scenario);
}

struct fabric *scenario_build(const struct scenario *scenario)
{
    struct fabric *fabric = fabric_new(scenario->topology, scenario->seed);

    if (scenario->has_qos)
        fabric_enable_qos(fabric);
    for (uint32_t i = 0; i < scenario->topology->subnet_count; i++)
        if (scenario->policies[i].policy)
            fabric_set_policy(fabric_subnet(fabric, i), scenario->policies[i].policy);
    for (size_t i = 0; i < scenario->header_count; i++)
        scenario_apply(fabric, &scenario->header[i], NULL);
    fabric_finish_setup(fabric);
    return fabric;
}
