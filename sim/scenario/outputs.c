/* Finds the outputs that would overwrite an input, or each other. */
#include "sim/scenario/outputs.h"

#include "sim/input.h"

#include <sys/stat.h>

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;

    return a && stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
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

static bool is_read_by(const struct scenario *scenario, const char *output)
{
    return is_same_file(scenario->name, output) ||
           sets_file(scenario, scenario->header, scenario->header_count, output) ||
           sets_file(scenario, scenario->statements, scenario->statement_count, output);
}

/* Any scenario or topology counts, whether or not this run reads it. */
static bool is_input(const char *output, struct scenario *const *scenarios)
{
    if (g_str_has_suffix(output, ".scn"))
        return true;
    if (!is_regular(output))
        return false;
    for (; *scenarios; scenarios++)
        if (is_read_by(*scenarios, output))
            return true;

    g_autoptr(GError) error = NULL;
    struct topology *topology = topology_load(output, &error);

    topology_free(topology);
    return !error;
}

static bool collide(const char *a, const char *b)
{
    if (g_file_test(a, G_FILE_TEST_EXISTS))
        return is_regular(a) && is_same_file(a, b);

    g_autofree char *a_folder = g_path_get_dirname(a), *a_name = g_path_get_basename(a);
    g_autofree char *b_folder = g_path_get_dirname(b), *b_name = g_path_get_basename(b);

    return g_str_equal(a_name, b_name) && is_same_file(a_folder, b_folder);
}

bool outputs_are_safe(const char *const *outputs, size_t count, struct scenario *const *scenarios,
                      GError **error)
{
    for (size_t i = 0; i < count; i++) {
        if (outputs[i] && is_input(outputs[i], scenarios))
            return input_fail(error, "'%s' is an input, and would be overwritten", outputs[i]);
        for (size_t j = 0; outputs[i] && j < i; j++)
            if (outputs[j] && collide(outputs[i], outputs[j]))
                return input_fail(error, "'%s' is named for two outputs", outputs[i]);
    }
    return true;
}
