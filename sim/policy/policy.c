/* Loads a site's two policy files. */
#include "sim/policy/policy.h"

#include "sim/input.h"

#include <string.h>

static bool read_partitions(struct policy *policy, const char *text, size_t size,
                            struct ibway_problems *problems)
{
    return partitions_read(policy->partitions, text, size, problems);
}

static bool read_qos(struct policy *policy, const char *text, size_t size,
                     struct ibway_problems *problems)
{
    policy->qos = qos_policy_read(policy->partitions, text, size, problems);
    return policy->qos != NULL;
}

static bool load(struct policy *policy, const char *path,
                 bool (*read)(struct policy *, const char *, size_t, struct ibway_problems *),
                 GError **error)
{
    size_t size;
    g_autofree char *text = input_read(path, POLICY_MAX_FILE_SIZE, &size, error);
    struct ibway_problems problems = {0};

    if (!text)
        return false;
    if (!read(policy, text, size, &problems)) {
        input_report(error, path, &problems);
        return false;
    }
    if (memchr(text, '\r', size) || (size && !g_ascii_isprint(*text) && !g_ascii_isspace(*text)))
        ibway_problems_add(&problems, 1, IBWAY_PROBLEM_WARNING,
                           "OpenSM itself reads only plain text with LF line ends; convert this "
                           "file before you install it");
    input_warn(path, &problems);
    return true;
}

struct policy *policy_load(const struct topology *topology, const char *partitions_path,
                           const char *qos_path, GError **error)
{
    struct policy *policy = g_new0(struct policy, 1);

    policy->ports = policy_ports_new(topology);
    policy->partitions = partitions_new(policy->ports);
    policy->has_partitions_file = partitions_path != NULL;
    if (!partitions_path)
        partitions_open_default(policy->partitions);
    if ((partitions_path && !load(policy, partitions_path, read_partitions, error)) ||
        (qos_path && !load(policy, qos_path, read_qos, error)))
        g_clear_pointer(&policy, policy_free);
    return policy;
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    qos_policy_free(policy->qos);
    partitions_free(policy->partitions);
    g_array_unref(policy->ports);
    g_free(policy);
}
