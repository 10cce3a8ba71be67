/* Finds the outputs that would overwrite an input, or each other. */
#include "sim/outputs.h"

#include "sim/input.h"
#include "sim/scenario/scenario.h"

#include <sys/stat.h>

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;

    return a && b && stat(a, &first) == 0 && stat(b, &second) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static bool is_regular(const char *path)
{
    return g_file_test(path, G_FILE_TEST_IS_REGULAR);
}

static bool sets_file(const struct scenario *scenario, const struct statement *statements,
                      size_t count, const char *output)
{
    for (size_t i = 0; i < count; i++) {
        g_autofree char *path = statements[i].type == STATEMENT_SET
                                    ? scenario_path(scenario, statements[i].set.value)
                                    : NULL;

        if (is_same_file(path, output) && strcasestr(statements[i].set.option, "_data_file"))
            return true;
    }
    return false;
}

/* A pipe can be read only once, and that is for the run. */
static bool is_preloaded_by(const char *path, const char *fabric, const char *output)
{
    bool rereadable = is_regular(path) && (!fabric || is_regular(fabric));
    g_autoptr(GError) error = NULL;
    struct scenario *scenario = rereadable ? scenario_load(path, fabric, &error) : NULL;

    if (!scenario)
        return false;

    bool found = sets_file(scenario, scenario->header, scenario->header_count, output) ||
                 sets_file(scenario, scenario->statements, scenario->statement_count, output);

    scenario_free(scenario);
    return found;
}

/* Any scenario or topology counts, whether or not this run reads it. */
static bool is_input(const char *output, char **scenarios, const char *fabric)
{
    if (g_str_has_suffix(output, ".scn"))
        return true;
    if (!is_regular(output))
        return false;
    for (; *scenarios; scenarios++)
        if (is_same_file(output, *scenarios) || is_preloaded_by(*scenarios, fabric, output))
            return true;

    g_autoptr(GError) error = NULL;
    struct topology *topology = topology_load(output, &error);

    topology_free(topology);
    return !error || is_same_file(output, fabric);
}

static bool collide(const char *a, const char *b)
{
    if (g_file_test(a, G_FILE_TEST_EXISTS))
        return is_regular(a) && is_same_file(a, b);

    g_autofree char *first = g_canonicalize_filename(a, NULL);
    g_autofree char *second = g_canonicalize_filename(b, NULL);

    return g_str_equal(first, second);
}

bool outputs_are_safe(const char *const *outputs, size_t count, char **scenarios,
                      const char *fabric, GError **error)
{
    for (size_t i = 0; i < count; i++) {
        if (outputs[i] && is_input(outputs[i], scenarios, fabric))
            return input_fail(error, "'%s' is an input, and would be overwritten", outputs[i]);
        for (size_t j = 0; outputs[i] && j < i; j++)
            if (outputs[j] && collide(outputs[i], outputs[j]))
                return input_fail(error, "'%s' is named for two outputs", outputs[i]);
    }
    return true;
}
