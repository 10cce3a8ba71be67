/* Makes a variant of a scenario for each mode, and runs it. */
#include "sim/run/compare.h"

#include "sim/run/direct.h"
#include "sim/run/results.h"

/* The lines that would bring a daemon back, or undo the mode. */
static bool is_left_out(const struct statement *line, enum compared_mode mode)
{
    if (mode == MODE_NONE)
        return line->type == STATEMENT_SET || line->type == STATEMENT_INJECT ||
               line->type == STATEMENT_DAEMON_START || line->type == STATEMENT_DAEMON_RESTART;
    return line->type == STATEMENT_SET && g_ascii_strcasecmp(line->set.option, "route_prot") == 0;
}

/* The variant borrows all but its list of statements and its options. */
static struct scenario make_variant(const struct scenario *scenario, enum compared_mode mode)
{
    struct scenario variant = *scenario;

    variant.statements = g_new(struct statement, scenario->statement_count);
    variant.statement_count = 0;
    for (size_t i = 0; i < scenario->statement_count; i++)
        if (!is_left_out(&scenario->statements[i], mode))
            variant.statements[variant.statement_count++] = scenario->statements[i];

    uint32_t sets = 1;
    struct ibway_problems none = {0};

    for (uint32_t i = 0; i < scenario->topology->host_count; i++)
        sets = MAX(sets, scenario->options_of_host[i] + 1);
    variant.options = g_memdup2(scenario->options, sets * sizeof *scenario->options);
    for (uint32_t i = 0; mode != MODE_NONE && i < sets; i++)
        if (!ibway_options_set(&variant.options[i], "route_prot", mode_keys[mode], 0, &none))
            g_error("there is no route_prot %s", mode_keys[mode]);
    return variant;
}

static json_t *run_mode(const struct scenario *scenario, enum compared_mode mode,
                        bool show_progress, struct mode_table *comparison, GError **error)
{
    struct scenario variant = make_variant(scenario, mode);
    struct run *run = run_new(&variant);
    json_t *result = NULL;

    run->show_progress = show_progress;
    if (mode == MODE_NONE)
        run->direct = direct_new(run);
    if (run_execute(run, error)) {
        comparison_take(comparison, mode, &run->journal);
        result = run_load_json(run);
    }
    run_free(run);
    g_free(variant.statements);
    g_free(variant.options);
    return result;
}

json_t *compare_modes(const struct scenario *scenario, bool show_progress,
                      struct mode_table *comparison, GError **error)
{
    json_auto_t *modes = json_object();

    for (enum compared_mode mode = 0; mode < MODE_COUNT; mode++) {
        json_t *result = run_mode(scenario, mode, show_progress, comparison, error);

        if (!result)
            return NULL;
        json_object_set_new(modes, mode_keys[mode], result);
    }
    return json_incref(modes);
}
