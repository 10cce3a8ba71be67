/* A site's policy: OpenSM's partitions.conf and qos-policy.conf, applied to a topology. */
#ifndef IBWAY_POLICY_POLICY_H
#define IBWAY_POLICY_POLICY_H

#include "sim/policy/qos.h"

IBWAY_BEGIN_DECLS

#define POLICY_MAX_FILE_SIZE ((size_t)16 * 1024 * 1024)

struct policy {
    GArray *ports;
    struct partitions *partitions;
    bool has_partitions_file;
    struct qos_policy *qos; /* NULL without that file */
};

/*
 * Either path may be NULL. The topology is borrowed. An error is whole lines of "FILE:LINE: cause",
 * and warnings go to stderr.
 */
struct policy *policy_load(const struct topology *topology, const char *partitions_path,
                           const char *qos_path, GError **error);
void policy_free(struct policy *policy);

IBWAY_END_DECLS

#endif
