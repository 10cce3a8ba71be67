/* A QoS policy's rules and levels, and the choice among them. */
#include "sim/policy/qos.h"

static void free_level(void *data)
{
    struct qos_level *level = data;

    g_clear_pointer(&level->pkeys, g_array_unref);
    g_free(level);
}

static void free_rule(void *data)
{
    struct qos_match_rule *rule = data;

    g_free(rule->sources);
    g_free(rule->destinations);
    g_clear_pointer(&rule->classes, g_array_unref);
    g_clear_pointer(&rule->services, g_array_unref);
    g_clear_pointer(&rule->pkeys, g_array_unref);
    g_free(rule);
}

struct qos_policy *qos_policy_new(void)
{
    struct qos_policy *policy = g_new0(struct qos_policy, 1);

    policy->rules = g_ptr_array_new_with_free_func(free_rule);
    policy->levels = g_ptr_array_new_with_free_func(free_level);
    return policy;
}

void qos_policy_free(struct qos_policy *policy)
{
    if (!policy)
        return;
    g_ptr_array_unref(policy->rules);
    g_ptr_array_unref(policy->levels);
    g_free(policy);
}

struct qos_level *qos_add_level(struct qos_policy *policy)
{
    struct qos_level *level = g_new0(struct qos_level, 1);

    level->packet_life = QOS_NO_LIFE;
    g_ptr_array_add(policy->levels, level);
    return level;
}

struct qos_match_rule *qos_add_rule(struct qos_policy *policy, guint position)
{
    struct qos_match_rule *rule = g_new0(struct qos_match_rule, 1);

    g_ptr_array_insert(policy->rules, (gint)position, rule);
    return rule;
}

static bool admits(const GArray *ranges, bool given, uint64_t value)
{
    return !ranges || (given && ranges_have(ranges, value));
}

const struct qos_level *qos_level_for(const struct qos_policy *policy,
                                      const struct qos_query *query)
{
    for (guint i = 0; i < policy->rules->len; i++) {
        const struct qos_match_rule *rule = policy->rules->pdata[i];

        if (qos_ports_have(rule->sources, query->source) &&
            qos_ports_have(rule->destinations, query->destination) &&
            admits(rule->classes, query->has_class, query->qos_class) &&
            admits(rule->services, query->has_service, query->service_id) &&
            admits(rule->pkeys, query->has_pkey, query->pkey & IBWAY_PKEY_DEFAULT))
            return rule->level;
    }
    return policy->default_level;
}
