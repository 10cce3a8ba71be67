/* Choosing which path to audit and when, and acting on a difference. */
#include "engine/resolver/audit.h"

#include "engine/resolver/refresh.h"

/* A query costs the SA 20 us. Spaced by this much for each host, all audits take under 1% of its
 * time. */
#define SPACING_PER_HOST_NS (2500 * IBWAY_US)

static uint64_t interval_ns(const struct endpoint *ep)
{
    return (uint64_t)ep->local.context->options.verify_interval_s * IBWAY_SECOND;
}

static uint64_t spacing_ns(const struct endpoint *ep)
{
    return MAX(interval_ns(ep), port_fabric_guess(ep->local.port) * SPACING_PER_HOST_NS);
}

static uint32_t *last_audit(struct auditor *auditor, const struct audit_candidate *candidate)
{
    const struct path_key *key = &candidate->key;
    uint64_t class = (uint64_t)candidate->ep->local.pkey << 32 | (uint64_t)key->qos_class << 8 |
                     key->traffic_class;

    if (qos_heeds(&candidate->ep->port->qos, key->service_id))
        class = ibway_mix(class, key->service_id);
    return &auditor->last_audit[ibway_mix(0, class) % AUDIT_CLASSES];
}

/*
 * A policy is mostly by class, so the classes take turns. Within one, the oldest path goes first. A
 * candidate keeps its place however long ago it was used, or a burst's first lookup would always
 * win.
 */
static bool is_better(struct auditor *auditor, const struct audit_candidate *candidate)
{
    const struct audit_candidate *best = &auditor->best;

    if (!best->ep)
        return true;

    uint32_t theirs = *last_audit(auditor, best), ours = *last_audit(auditor, candidate);

    return ours != theirs ? ours < theirs : candidate->fetched_ns <= best->fetched_ns;
}

void audit_on_use(struct endpoint *ep, const struct peer *peer, const struct path_key *key,
                  const struct cached_path *path)
{
    struct auditor *auditor = &ep->port->auditor;
    uint64_t now_ns = time_now(&ep->local);

    if ((!path_is_from_sa(path) && path->origin != IBWAY_ORIGIN_DERIVED) || !interval_ns(ep) ||
        now_ns - path->fetched_ns <= interval_ns(ep))
        return;

    struct audit_candidate candidate = {ep, peer->gid, *key, path->fetched_ns};

    if (is_better(auditor, &candidate))
        auditor->best = candidate;
    if (now_ns < auditor->next_ns || ep->local.port->sa_away)
        return;

    struct ibway_addr gid = ibway_addr_of_gid(&auditor->best.gid);

    probe(ep->local.context, PROBE_AUDIT_SENT);
    tally(&auditor->best.ep->local, IBWAY_COUNTER_AUDITS);
    *last_audit(auditor, &auditor->best) = ++auditor->audits;
    auditor->next_ns = now_ns + spacing_ns(ep);
    refresh_path(auditor->best.ep, &gid, &auditor->best.key);
    auditor->best.ep = NULL;
}

void audit_on_answer(struct endpoint *ep, const struct path_key *key, const struct ibway_path *path,
                     uint64_t asked_ns)
{
    struct cache *cache = &ep->local.cache;
    struct peer *peer = cache_peer(cache, &path->dgid);
    struct path_key served = *key;
    struct cached_path fresh;

    /* An audit carries the client's service ID even without QoS, in case QoS has been turned on. */
    if (!qos_heeds(&ep->port->qos, key->service_id))
        served.service_id = 0;

    struct cached_path *cached = peer ? cache_path(cache, peer, &served) : NULL;

    if (!cached || !path_is_from_sa(cached) || cached->fetched_ns >= asked_ns ||
        cached->fetched_ns < MAX(cache->distrust_ns, ep->local.port->suspect_ns))
        return;
    path_pack(cache, &fresh, path, IBWAY_ORIGIN_SA, asked_ns);
    if (learn_path_differs(cached, &fresh)) {
        probe(ep->local.context, PROBE_POLICY_CHANGED);
        tally(&ep->local, IBWAY_COUNTER_AUDIT_DIFFERENCES);
        ep->local.port->suspect_ns = asked_ns;
        if (qos_is_off(&ep->port->qos)) {
            qos_forget(&ep->port->qos);
            qos_plan(&ep->port->qos);
        }
    } else if (cached->dlid == fresh.dlid) {
        cached->fetched_ns = asked_ns;
    }
}

void audit_forget(struct auditor *auditor, const struct endpoint *ep)
{
    if (auditor->best.ep == ep)
        auditor->best.ep = NULL;
}
