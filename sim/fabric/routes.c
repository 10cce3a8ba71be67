/* The rate between two ports, found on demand from the shortest routes between their switches. */
#include "sim/fabric/routes.h"

#include "sim/fabric/scales.h"

#define MAX_CACHED_SIZE ((size_t)64 * 1024 * 1024)

/* A code of 0 is no limit. */
static uint8_t slower(const struct routes *routes, uint8_t a, uint8_t b)
{
    return !a || (b && routes->speeds[b] < routes->speeds[a]) ? b : a;
}

void routes_init(struct fabric *fabric)
{
    const GPtrArray *switches = fabric->topology->switches;
    struct routes *routes = &fabric->routes;

    for (size_t code = 0; code < G_N_ELEMENTS(routes->speeds); code++)
        routes->speeds[code] = scale_value(SCALE_RATE, (uint8_t)code);
    routes->alike = true;
    for (guint i = 0; i < switches->len; i++) {
        const GPtrArray *ports = ((struct topology_node *)switches->pdata[i])->ports;

        for (guint j = 0; j < ports->len; j++) {
            const struct topology_port *port = ports->pdata[j];

            if (!port->peer->node->is_switch)
                continue;

            uint8_t rate = topology_link_rate(port);

            routes->alike &= !routes->slowest || routes->slowest == rate;
            routes->slowest = slower(routes, routes->slowest, rate);
        }
    }
}

void routes_clear(struct fabric *fabric)
{
    struct routes *routes = &fabric->routes;

    for (guint i = 0; routes->from && i < fabric->topology->switches->len; i++)
        g_free(routes->from[i]);
    g_clear_pointer(&routes->from, g_free);
    routes->cached_size = 0;
}

/* Breadth first. Among routes of equal length, the fastest counts. */
static uint8_t *search_from(const struct fabric *fabric, uint32_t start)
{
    const GPtrArray *switches = fabric->topology->switches;
    const struct routes *routes = &fabric->routes;

    g_assert(start < switches->len);

    uint8_t *rates = g_new0(uint8_t, switches->len);
    uint32_t *hops = g_new0(uint32_t, switches->len); /* from 1; 0 is unreached */
    uint32_t *queue = g_new(uint32_t, switches->len);
    uint32_t queued = 0;

    hops[start] = 1;
    queue[queued++] = start;
    for (uint32_t next = 0; next < queued; next++) {
        uint32_t near = queue[next];
        const GPtrArray *ports = ((struct topology_node *)switches->pdata[near])->ports;

        for (guint i = 0; i < ports->len; i++) {
            const struct topology_port *port = ports->pdata[i];
            uint32_t far = port->peer->node->index;

            if (!port->peer->node->is_switch)
                continue;
            if (!hops[far]) {
                hops[far] = hops[near] + 1;
                queue[queued++] = far;
            }

            uint8_t rate = slower(routes, rates[near], topology_link_rate(port));

            if (hops[far] == hops[near] + 1 && routes->speeds[rate] > routes->speeds[rates[far]])
                rates[far] = rate;
        }
    }
    g_free(hops);
    g_free(queue);
    return rates;
}

static const uint8_t *rates_from(struct fabric *fabric, uint32_t start)
{
    struct routes *routes = &fabric->routes;
    size_t switches = fabric->topology->switches->len;

    if (routes->cached_size > MAX_CACHED_SIZE)
        routes_clear(fabric);
    if (!routes->from)
        routes->from = g_new0(uint8_t *, switches);
    if (!routes->from[start]) {
        routes->from[start] = search_from(fabric, start);
        routes->cached_size += switches;
    }
    return routes->from[start];
}

/* The port's own switch, or the node at the other end of its cable. */
static const struct topology_node *edge_of(const struct fabric_port *port)
{
    const struct port_state *state = port->physical->state;

    return state->cable ? state->cable->peer->node : state->node;
}

uint8_t route_rate(struct fabric *fabric, const struct fabric_port *from,
                   const struct fabric_port *to)
{
    const struct routes *routes = &fabric->routes;
    uint8_t rate = slower(routes, from->rate_code, to->rate_code);

    if (slower(routes, rate, routes->slowest) == rate || edge_of(from) == edge_of(to))
        return rate;
    if (routes->alike)
        return routes->slowest;
    return slower(routes, rate, rates_from(fabric, edge_of(from)->index)[edge_of(to)->index]);
}
