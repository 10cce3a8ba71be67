/* The header lines that name OpenSM's policy files, and the one that says where the SM runs. */
#include "sim/scenario/grammar.h"

enum policy_file { FILE_PARTITIONS, FILE_QOS };

static bool parse_policy_file(struct parser *parser, struct statement *statement)
{
    const char *word = take_word(parser, "the file's name");
    g_autofree char *path = word ? path_of_file(parser, word, "policy") : NULL;

    if (!path || !take_subnets(parser, statement))
        return false;
    for (uint32_t i = 0; i < parser->topology->subnet_count; i++) {
        struct subnet_policy *policy = &parser->scenario->policies[i];
        char **slot =
            statement->form->variant == FILE_QOS ? &policy->qos_path : &policy->partitions_path;

        if (!(statement->subnets >> i & 1))
            continue;
        if (*slot)
            return parse_fail(parser, "an SM has only one such file, and an earlier line names it");
        *slot = g_strdup(path);
    }
    return true;
}

static bool parse_sm_place(struct parser *parser, G_GNUC_UNUSED struct statement *statement)
{
    const char *word = take_word(parser, "a host or a switch");
    g_autoptr(GError) error = NULL;

    return word && (topology_place_sm(parser->scenario->topology, word, &error) ||
                    parse_fail(parser, "%s", error->message));
}

static bool has_same_files(const struct subnet_policy *a, const struct subnet_policy *b)
{
    return g_strcmp0(a->partitions_path, b->partitions_path) == 0 &&
           g_strcmp0(a->qos_path, b->qos_path) == 0;
}

bool scenario_load_policies(struct scenario *scenario, GError **error)
{
    for (uint32_t i = 0; i < scenario->topology->subnet_count; i++) {
        struct subnet_policy *files = &scenario->policies[i], *same = scenario->policies;

        if (!files->partitions_path && !files->qos_path)
            continue;
        while (!has_same_files(same, files))
            same++;
        files->is_shared = same != files;
        files->policy = files->is_shared ? same->policy
                                         : policy_load(scenario->topology, files->partitions_path,
                                                       files->qos_path, error);
        if (!files->policy)
            return false;
    }
    return true;
}

const struct statement_form policy_statements[] = {
    {SUBJECT_NONE, "partitions file", "PATH [subnet=NAME]", STATEMENT_HEADER, parse_policy_file,
     NULL, FILE_PARTITIONS},
    {SUBJECT_NONE, "qos file", "PATH [subnet=NAME]", STATEMENT_HEADER, parse_policy_file, NULL,
     FILE_QOS},
    {SUBJECT_NONE, "sm in", "HOST|SWITCH", STATEMENT_HEADER, parse_sm_place},
    {0},
};
