/* Comparing samples, and deriving paths from them. */
#include "engine/cache/pattern.h"

#include "engine/cache/learn.h"

typedef uint32_t measure_fn(uint8_t code);

static uint32_t mtu_bytes(uint8_t code)
{
    return ibway_mtu_bytes(code);
}

/* Rate codes are not in order of speed. A code of 0 is no limit. */
static uint8_t lower(measure_fn *measure, uint8_t a, uint8_t b)
{
    return b && measure(b) < measure(a) ? b : a;
}

static uint8_t higher(measure_fn *measure, uint8_t a, uint8_t b)
{
    return measure(b) > measure(a) ? b : a;
}

static uint8_t rate_of_ends(const struct ibway_port_info *port, const struct peer *peer)
{
    return lower(ibway_rate_mbps, port->rate_code, peer->rate_code);
}

static uint8_t mtu_of_ends(const struct ibway_port_info *port, const struct peer *peer)
{
    return lower(mtu_bytes, port->mtu_code, peer->mtu_code);
}

/* Samples between slow ends cannot show a limit that is above them. */
bool pattern_covers(const struct pattern *pattern, const struct ibway_port_info *port,
                    const struct peer *peer, bool any_rate)
{
    return pattern->samples == PATTERN_SAMPLES &&
           (pattern->mtu_ceiling ||
            mtu_bytes(mtu_of_ends(port, peer)) <= mtu_bytes(pattern->highest_mtu)) &&
           (any_rate || pattern->any_rate ||
            ibway_rate_mbps(rate_of_ends(port, peer)) <= ibway_rate_mbps(pattern->highest_rate));
}

static uint8_t with_code(uint8_t selected, uint8_t code)
{
    return (uint8_t)(selected - ibway_code_of(selected) + code);
}

struct cached_path pattern_derive(const struct pattern *pattern, const struct ibway_port_info *port,
                                  const struct peer *peer)
{
    struct cached_path path = pattern->first;

    g_assert(pattern->samples > 0);
    path.origin = IBWAY_ORIGIN_DERIVED;
    path.fetched_ns = pattern->confirmed_ns;
    path.dlid = peer->lid;
    path.rate = with_code(path.rate, rate_of_ends(port, peer));
    path.mtu = with_code(path.mtu, lower(mtu_bytes, mtu_of_ends(port, peer), pattern->mtu_ceiling));
    return path;
}

static void count_sample(struct pattern *pattern, uint16_t lid)
{
    for (unsigned i = 0; i < pattern->samples; i++)
        if (pattern->lids[i] == lid)
            return;
    pattern->lids[pattern->samples++] = lid;
}

bool pattern_sample(struct pattern *pattern, const struct ibway_port_info *port,
                    const struct peer *peer, const struct cached_path *path, bool any_rate)
{
    uint8_t mtu = ibway_code_of(path->mtu);

    if (!pattern->samples)
        pattern->first = *path;
    if (pattern->samples < PATTERN_SAMPLES)
        count_sample(pattern, peer->lid);
    /* The first MTU below that of both ends sets the ceiling, unless another has been above it. */
    if (!pattern->mtu_ceiling && mtu_bytes(mtu) < mtu_bytes(mtu_of_ends(port, peer)) &&
        mtu_bytes(mtu) >= mtu_bytes(pattern->highest_mtu))
        pattern->mtu_ceiling = mtu;
    pattern->highest_mtu = higher(mtu_bytes, pattern->highest_mtu, mtu);
    pattern->highest_rate =
        higher(ibway_rate_mbps, pattern->highest_rate, ibway_code_of(path->rate));
    pattern->any_rate = any_rate;
    pattern->confirmed_ns = MAX(pattern->confirmed_ns, path->fetched_ns);

    struct cached_path derived = pattern_derive(pattern, port, peer);

    if (any_rate)
        derived.rate = path->rate;
    return derived.dlid == path->dlid && derived.source_bits == path->source_bits &&
           derived.pkey == path->pkey && !learn_path_differs(&derived, path);
}
