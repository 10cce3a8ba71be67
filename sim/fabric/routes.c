/* The fastest of the shortest routes between switches, found on demand. */
#include "sim/fabric/routes.h"

#include "sim/fabric/cables.h"
#include "sim/fabric/scales.h"

#define MAX_CACHED_SIZE ((size_t)64 * 1024 * 1024)

/* How a switch reaches another. */
struct route {
    uint16_t hops; /* counted from 1; 0 is out of reach */
    uint8_t rate;  /* the code of the slowest link */
};

/* A cable that a route may take. */
struct hop {
    uint32_t far; /* the index of the switch that it leads to */
    uint8_t rate;
};

/* A code of 0 is no limit. */
static uint8_t slower(const struct routes *routes, uint8_t a, uint8_t b)
{
    return !a || (b && routes->speeds[b] < routes->speeds[a]) ? b : a;
}

/* The rate code that the SM's last sweep found, or 0 if no route may take the cable. */
static uint8_t routed_rate(const struct fabric *fabric, const struct topology_port *end)
{
    if (!end->peer->node->is_switch)
        return 0;

    const struct cable_state *state = cable_state_of(fabric, end);

    return state ? state->routed_rate : topology_link_rate(end);
}

void routes_init(struct fabric *fabric)
{
    const GPtrArray *switches = fabric->topology->switches;
    struct routes *routes = &fabric->routes;

    for (size_t code = 0; code < G_N_ELEMENTS(routes->speeds); code++)
        routes->speeds[code] = scale_value(SCALE_RATE, (uint8_t)code);
    routes->alike = true;
    routes->slowest = 0;
    for (guint i = 0; i < switches->len; i++) {
        const GPtrArray *ports = ((struct topology_node *)switches->pdata[i])->ports;

        for (guint j = 0; j < ports->len; j++) {
            uint8_t rate = routed_rate(fabric, ports->pdata[j]);

            if (!rate)
                continue;
            routes->alike &= !routes->slowest || routes->slowest == rate;
            routes->slowest = slower(routes, routes->slowest, rate);
        }
    }
}

void routes_clear(struct fabric *fabric)
{
    struct routes *routes = &fabric->routes;

    for (guint i = 0; routes->to && i < fabric->topology->switches->len; i++)
        g_free(routes->to[i]);
    g_clear_pointer(&routes->to, g_free);
    g_clear_pointer(&routes->hops, g_array_unref);
    g_clear_pointer(&routes->first_hops, g_free);
    routes->cached_size = 0;
}

/* Every search walks all cables, which is several times faster in one array than in the topology.
 */
static void list_hops(struct fabric *fabric)
{
    const GPtrArray *switches = fabric->topology->switches;
    struct routes *routes = &fabric->routes;

    routes->hops = g_array_new(false, false, sizeof(struct hop));
    routes->first_hops = g_new0(uint32_t, switches->len + 1);
    for (guint i = 0; i < switches->len; i++) {
        const GPtrArray *ports = ((struct topology_node *)switches->pdata[i])->ports;

        for (guint j = 0; j < ports->len; j++) {
            const struct topology_port *end = ports->pdata[j];
            struct hop hop = {end->peer->node->index, routed_rate(fabric, end)};

            if (hop.rate)
                g_array_append_val(routes->hops, hop);
        }
        routes->first_hops[i + 1] = routes->hops->len;
    }
}

/* Breadth first. Among routes of equal length, the fastest counts. */
static struct route *search_from(const struct fabric *fabric, uint32_t goal)
{
    const GPtrArray *switches = fabric->topology->switches;
    const struct routes *routes = &fabric->routes;

    g_assert(goal < switches->len);

    struct route *found = g_new0(struct route, switches->len);
    uint32_t *queue = g_new(uint32_t, switches->len);
    uint32_t queued = 0;

    found[goal].hops = 1;
    queue[queued++] = goal;
    for (uint32_t next = 0; next < queued; next++) {
        uint32_t here = queue[next];
        struct route near = found[here];

        for (uint32_t i = routes->first_hops[here]; i < routes->first_hops[here + 1]; i++) {
            struct hop hop = g_array_index(routes->hops, struct hop, i);
            struct route *far = &found[hop.far];

            if (!far->hops) {
                far->hops = near.hops + 1;
                queue[queued++] = hop.far;
            }
            if (far->hops != near.hops + 1 || far->rate == hop.rate)
                continue;

            uint8_t rate = slower(routes, near.rate, hop.rate);

            if (routes->speeds[rate] > routes->speeds[far->rate])
                far->rate = rate;
        }
    }
    g_free(queue);
    return found;
}

static const struct route *routes_to(struct fabric *fabric, uint32_t goal)
{
    struct routes *routes = &fabric->routes;
    size_t switches = fabric->topology->switches->len;

    if (routes->cached_size > MAX_CACHED_SIZE)
        routes_clear(fabric);
    if (!routes->to) {
        routes->to = g_new0(struct route *, switches);
        list_hops(fabric);
    }
    if (!routes->to[goal]) {
        routes->to[goal] = search_from(fabric, goal);
        routes->cached_size += switches * sizeof(struct route);
    }
    return routes->to[goal];
}

uint8_t fabric_route_rate(struct fabric *fabric, const struct fabric_port *from,
                          const struct fabric_port *to)
{
    const struct routes *routes = &fabric->routes;
    uint8_t rate = slower(routes, from->rate_code, to->rate_code);

    if (slower(routes, rate, routes->slowest) == rate || edge_of(from) == edge_of(to) ||
        from->subnet != to->subnet || !edge_of(from)->is_switch)
        return rate;
    if (routes->alike)
        return routes->slowest;
    return slower(routes, rate, routes_to(fabric, edge_of(from)->index)[edge_of(to)->index].rate);
}

size_t route_exits(struct fabric *fabric, const struct topology_node *from,
                   const struct topology_node *goal, const struct topology_port *exits[UINT8_MAX])
{
    const struct route *routes = routes_to(fabric, goal->index), *here = &routes[from->index];
    size_t count = 0;

    for (guint i = 0; i < from->ports->len; i++) {
        const struct topology_port *end = from->ports->pdata[i];
        uint8_t rate = routed_rate(fabric, end);

        if (rate && routes[end->peer->node->index].hops + 1 == here->hops &&
            slower(&fabric->routes, routes[end->peer->node->index].rate, rate) == here->rate)
            exits[count++] = end;
    }
    return count;
}
