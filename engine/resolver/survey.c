/* Reading the cache for one destination, without changing it. */
#include "engine/resolver/survey.h"

static bool expired(uint64_t at_ns, int32_t minutes, uint64_t since_ns, uint64_t now_ns)
{
    return minutes >= 0 && at_ns < since_ns && now_ns - at_ns >= (uint64_t)minutes * IBWAY_MINUTE;
}

static void find_by_lid(const struct endpoint *ep, uint16_t lid, struct survey *survey)
{
    uint16_t bits = lid & lmc_mask(ep->port);

    survey->peer = cache_peer_at(&ep->cache, lid);
    if (!survey->peer && bits) {
        survey->peer = cache_peer_at(&ep->cache, lid - bits);
        survey->key.target_bits = (uint8_t)bits;
    }
    survey->ask_by_lid = !survey->peer || survey->key.target_bits;
}

static void find_by_binding(const struct endpoint *ep, const struct ibway_addr *target,
                            uint64_t since_ns, uint64_t now_ns, struct survey *survey)
{
    struct binding *binding = cache_binding(&ep->cache, target);
    bool holds = binding && binding_holds(ep, binding);

    survey->binding_expired =
        holds && binding->origin != IBWAY_ORIGIN_PRELOAD &&
        expired(binding->heard_ns, ep->resolver->options.addr_timeout_minutes, since_ns, now_ns);
    survey->needs_address = !holds || survey->binding_expired;
    if (!survey->needs_address) {
        survey->binding = binding;
        survey->peer = binding->peer;
    }
}

struct survey survey_take(const struct endpoint *ep, const struct ibway_addr *target,
                          const struct path_key *key, uint64_t since_ns, uint64_t now_ns)
{
    struct survey survey = {.key = *key};

    if (target->type == IBWAY_ADDR_LID)
        find_by_lid(ep, ibway_addr_lid(target), &survey);
    else if (target->type == IBWAY_ADDR_GID)
        survey.peer = cache_peer_named(&ep->cache, target);
    else
        find_by_binding(ep, target, since_ns, now_ns, &survey);

    struct cached_path *path =
        survey.peer ? cache_path(&ep->cache, survey.peer, &survey.key) : NULL;

    if (!path)
        return survey;
    if (target->type == IBWAY_ADDR_LID && path->dlid != ibway_addr_lid(target)) {
        survey.ask_by_lid = true;
        return survey;
    }
    survey.path_expired =
        expired(path->fetched_ns, ep->resolver->options.route_timeout_minutes, since_ns, now_ns);
    if (!survey.path_expired) {
        survey.path = path;
        survey.suspect = path->fetched_ns < ep->distrust_ns;
    }
    return survey;
}

/* A known peer is asked for by GID alone: its LID may be the very thing that has changed. */
struct ibway_addr survey_route_addr(const struct survey *survey, const struct ibway_addr *target)
{
    return survey->peer && !survey->ask_by_lid ? ibway_addr_of_gid(&survey->peer->gid) : *target;
}
