/* Reads OpenSM's qos-policy.conf. What would make OpenSM drop the whole policy is an error. */
#include "sim/policy/qos_keywords.h"
#include "sim/policy/qos_statements.h"

#include <string.h>

static const char *keyword_at(size_t index)
{
    return qos_keyword(index) ? qos_keyword(index)->text : NULL;
}

static enum block current_block(const struct qos_reader *reader)
{
    return reader->depth ? (enum block)reader->open[reader->depth - 1]->argument : TOP;
}

static bool check_block(struct qos_reader *reader)
{
    const struct qos_keyword *opener = reader->open[reader->depth - 1];

    if (reader->is_empty && opener->flags & NOT_EMPTY)
        return REFUSE(reader, "OpenSM refuses an empty %s", opener->text);
    for (size_t i = 0; qos_keyword(i); i++)
        if (qos_keyword(i)->within == current_block(reader) &&
            (qos_keyword(i)->flags & NEEDED) == NEEDED &&
            !g_ptr_array_find(reader->given, qos_keyword(i), NULL))
            return REFUSE(reader, "the %s of line %u has no '%s'", opener->text,
                          reader->open_lines[reader->depth - 1], qos_keyword(i)->text);
    return true;
}

static bool read_statement(struct qos_reader *reader, const struct qos_statement *statement)
{
    const char *text = keyword_at(statement->keyword);
    const struct qos_keyword *keyword = NULL;
    char *value = g_strstrip(statement->value->str);

    for (size_t i = 0; !keyword && qos_keyword(i); i++)
        if (qos_keyword(i)->within == current_block(reader) &&
            strcmp(qos_keyword(i)->text, text) == 0)
            keyword = qos_keyword(i);
    reader->line = statement->line;
    reader->keyword = keyword;
    if (!keyword && !reader->depth)
        return REFUSE(reader, "'%s' stands outside its section", text);
    if (!keyword)
        return REFUSE(reader, "'%s' cannot stand in the %s of line %u", text,
                      reader->open[reader->depth - 1]->text, reader->open_lines[reader->depth - 1]);
    if (keyword->flags & ONCE && g_ptr_array_find(reader->given, keyword, NULL))
        return REFUSE(reader, "'%s' is given twice", text);
    if (keyword->flags & ONCE)
        g_ptr_array_add(reader->given, (void *)keyword);

    bool has_value = strpbrk(text, ":,"), ends = g_str_has_prefix(text, "end-");

    if (!has_value && *value)
        return qos_refuse_value(reader, value, "nothing after it");
    if ((ends && !check_block(reader)) || !keyword->read(reader, value))
        return false;
    reader->is_empty = !has_value && !ends;
    if (ends) {
        reader->depth--;
        g_ptr_array_set_size(reader->given, 0);
        g_clear_pointer(&reader->name, g_free);
    } else if (!has_value) {
        reader->open[reader->depth] = keyword;
        reader->open_lines[reader->depth++] = reader->line;
    }
    return true;
}

static bool resolve(struct qos_reader *reader, const struct reference *reference)
{
    g_autofree char *name = g_ascii_strdown(reference->name, -1);
    const void *found =
        g_hash_table_lookup(reference->ports ? reader->groups : reader->levels, name);

    reader->line = reference->line;
    if (!found)
        return REFUSE(reader, "no %s is named '%.60s'",
                      reference->ports ? "port-group" : "qos-level", reference->name);
    if (reference->ports)
        port_set_add(reference->ports, found, reader->partitions);
    else
        reference->rule->level = found;
    return true;
}

static bool finish(struct qos_reader *reader)
{
    struct qos_policy *policy = reader->policy;
    const struct qos_level *named = g_hash_table_lookup(reader->levels, "default");

    if (reader->depth)
        return REFUSE(reader, "the file is cut off: the %s of line %u has no end",
                      reader->open[reader->depth - 1]->text, reader->open_lines[reader->depth - 1]);
    policy->default_level = named ? named : reader->ulp_default;
    if (!policy->default_level && reader->keyword)
        return REFUSE(reader, "a policy needs a qos-level named DEFAULT, or 'default' in qos-ulps");
    if (!reader->keyword)
        ibway_problems_add(reader->problems, 1, IBWAY_PROBLEM_WARNING,
                           "no policy is defined, so each path has its partition's SL");
    for (guint i = 0; i < reader->references->len; i++)
        if (!resolve(reader, &g_array_index(reader->references, struct reference, i)))
            return false;
    for (guint i = 0; i < policy->rules->len; i++) {
        struct qos_match_rule *rule = policy->rules->pdata[i];

        ranges_settle(rule->classes);
        ranges_settle(rule->services);
        ranges_settle(rule->pkeys);
    }
    return true;
}

static void clear_reference(void *data)
{
    g_free(((struct reference *)data)->name);
}

struct qos_policy *qos_policy_read(const struct partitions *partitions, const char *text,
                                   size_t size, struct ibway_problems *problems)
{
    g_autoptr(GArray) statements = qos_statements_read(text, size, keyword_at, problems);
    g_autoptr(GHashTable) groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GHashTable) levels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GArray) references = g_array_new(false, false, sizeof(struct reference));
    g_autoptr(GPtrArray) given = g_ptr_array_new();
    struct qos_reader reader = {partitions,    problems, qos_policy_new(),
                                groups,        levels,   .references = references,
                                .given = given};
    bool ok = statements != NULL;

    g_array_set_clear_func(references, clear_reference);
    for (guint i = 0; ok && i < statements->len; i++)
        ok = read_statement(&reader, &g_array_index(statements, struct qos_statement, i));
    if (!ok || !finish(&reader))
        g_clear_pointer(&reader.policy, qos_policy_free);
    g_clear_pointer(&reader.nodes, g_hash_table_unref);
    port_group_clear(&reader.group);
    g_free(reader.name);
    return reader.policy;
}
