/* One path in use is audited in each interval, and a difference makes all of a port's suspect. */
#include "sim/check/audits.h"

#include "engine/base/random.h"

/* Announcements, which can make a host drop a peer's paths, go on for 30 s after a change. */
#define SETTLED_NS (35 * IBWAY_SECOND)

/* On larger fabrics audits are spaced out, and this table would grow too large. */
enum { MOST_HOSTS = 256 };

struct use {
    uint64_t served_ns;
    uint32_t quality;
    uint32_t outdated_intervals; /* in which it was served, on a calm fabric, while outdated */
    uint64_t counted_ns;
};

struct audits {
    GHashTable *uses;       /* by a hash of the question */
    uint64_t difference_ns; /* when the port last served a path with a new SL, MTU or rate */
};

static void *key_of(const struct served *served)
{
    const struct ibway_path *path = served->claim.path;
    uint64_t key = ibway_mix(ibway_gid_guid(&path->dgid), served->statement->resolve.service_id);

    return GSIZE_TO_POINTER(
        ibway_mix(key, (uint64_t)path->dlid << 48 | (uint64_t)path->pkey << 32 |
                           (uint64_t)served->statement->resolve.qos_class << 16 |
                           (uint64_t)served->statement->resolve.traffic_class << 8 |
                           served->statement->resolve.gid_index));
}

/*
 * Whether the resolver still had its last answer to compare the SA's new one with. A path to a port
 * that shares a LID is dropped when the LID's physical port is first heard.
 */
static bool was_kept(const struct checker *checker, const struct served *served,
                     const struct use *use)
{
    const struct ibway_resolver_options *options = &served->daemon->options;

    return served->to && served->to == served->to->physical &&
           options->cache_size == checker->defaults.cache_size &&
           options->route_timeout_minutes == checker->defaults.route_timeout_minutes &&
           options->route_prot == checker->defaults.route_prot &&
           use->served_ns > checker->previous_fault_ns + SETTLED_NS &&
           checker_change_was_alone(checker) &&
           !past_change(checker->past, past_change_count(checker->past) - 1)->port;
}

void audits_note(struct checker *checker, const struct served *served, uint64_t outdated_ns)
{
    const struct ibway_path *path = served->claim.path;
    uint32_t quality = (uint32_t)path->sl << 16 | (uint32_t)ibway_code_of(path->mtu) << 8 |
                       ibway_code_of(path->rate);
    uint64_t now_ns = checker_now(checker);

    if (fabric_host_count(checker->fabric) > MOST_HOSTS || served->direct)
        return;
    if (!served->port->audits) {
        served->port->audits = g_new0(struct audits, 1);
        served->port->audits->uses = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    }

    struct audits *audits = served->port->audits;
    struct use *use = g_hash_table_lookup(audits->uses, key_of(served));

    if (!use) {
        use = g_new0(struct use, 1);
        g_hash_table_insert(audits->uses, key_of(served), use);
    } else if (use->quality != quality && past_change_count(checker->past) &&
               was_kept(checker, served, use)) {
        audits->difference_ns = now_ns;
    }
    use->quality = quality;
    use->served_ns = now_ns;
    if (outdated_ns == IBWAY_NEVER) {
        use->outdated_intervals = 0;
    } else if (now_ns - use->counted_ns > served->daemon->longest_interval_ns &&
               checker_is_calm(checker, served->request)) {
        use->outdated_intervals++;
        use->counted_ns = now_ns;
    }
}

const char *audits_complaint(const struct served *served, uint64_t outdated_ns)
{
    const struct audits *audits = served->port->audits;
    const struct use *use = audits ? g_hash_table_lookup(audits->uses, key_of(served)) : NULL;

    if (use && audits->difference_ns > outdated_ns)
        return "another path has shown that the policy changed";
    /* The lookup that prompts an audit does not wait for it, and the first may come too early. */
    if (use && use->outdated_intervals > g_hash_table_size(audits->uses) + 1)
        return "every path in use could have been audited since";
    return NULL;
}

void audits_free(struct audits *audits)
{
    if (audits)
        g_hash_table_destroy(audits->uses);
    g_free(audits);
}
