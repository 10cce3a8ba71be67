/* Generates fat trees of one, two or three levels. */
#include "sim/topology/builder.h"

#define DEFAULT_RADIX 64U
#define LARGEST_UNTAPERED 32768U
#define ADAPTER_GUIDS UINT64_C(0x0002c90300000000)
#define SWITCH_GUIDS UINT64_C(0x0002c90200000000)

/* Leaves come first, then the spines of each pod, then the cores of each plane. */
struct plan {
    uint32_t half; /* of a switch's ports */
    uint32_t down; /* a leaf's ports */
    uint32_t up;
    uint32_t leaves;
    uint32_t pods;
    uint32_t spines_a_pod;
    uint32_t cores_a_plane; /* a plane joins the Nth spines of all pods */
};

static uint32_t divide_up(uint32_t count, uint32_t each)
{
    return (count + each - 1) / each;
}

static struct plan make_plan(uint32_t hosts, uint32_t host_ports, uint32_t radix)
{
    struct plan plan = {.half = radix / 2, .down = radix / 2, .up = radix / 2, .pods = 1};

    if (host_ports <= radix)
        return (struct plan){.down = radix, .leaves = 1};
    if (hosts > LARGEST_UNTAPERED) {
        plan.up = radix / 3;
        plan.down = 2 * plan.up;
    }
    plan.leaves = divide_up(host_ports, plan.down);
    plan.spines_a_pod = divide_up(plan.leaves, 2);
    if (plan.leaves > radix) {
        plan.pods = divide_up(plan.leaves, plan.half);
        plan.spines_a_pod = plan.up;
        plan.cores_a_plane = divide_up(plan.pods, 2);
    }
    return plan;
}

static uint32_t switch_count(const struct plan *plan)
{
    return plan->leaves + plan->spines_a_pod * (plan->pods + plan->cores_a_plane);
}

/* Cables the next free port of each. */
static struct topology_port *cable(struct topology_node *a, struct topology_node *b,
                                   const struct link_speed *speed)
{
    struct topology_port *near = topology_add_port(a, (uint8_t)(a->ports->len + 1));
    struct topology_port *far = topology_add_port(b, (uint8_t)(b->ports->len + 1));

    near->peer = far;
    far->peer = near;
    near->speed = far->speed = speed;
    return near;
}

static void cable_switches(GPtrArray *switches, const struct plan *plan,
                           const struct link_speed *speed)
{
    uint32_t spines = plan->pods * plan->spines_a_pod;

    for (uint32_t link = 0; link < plan->leaves * plan->up; link++) {
        uint32_t leaf = link / plan->up;
        uint32_t pod = plan->pods > 1 ? leaf / plan->half : 0;
        uint32_t spine = pod * plan->spines_a_pod + link % plan->spines_a_pod;

        cable(switches->pdata[leaf], switches->pdata[plan->leaves + spine], speed);
    }
    for (uint32_t link = 0; plan->cores_a_plane && link < spines * plan->half; link++) {
        uint32_t spine = link / plan->half;
        uint32_t in_plane = spine / plan->spines_a_pod * plan->half + link % plan->half;
        uint32_t core =
            spine % plan->spines_a_pod * plan->cores_a_plane + in_plane % plan->cores_a_plane;

        cable(switches->pdata[plan->leaves + spine], switches->pdata[plan->leaves + spines + core],
              speed);
    }
}

/* All first ports come before all second ones, so that a host's ports are on different leaves. */
static void add_hosts(struct topology *topology, const struct fat_tree *shape,
                      const struct plan *plan)
{
    for (uint32_t number = 1; number <= shape->hosts; number++)
        topology_add_node(topology, false, ADAPTER_GUIDS + ((uint64_t)number << 8),
                          g_strdup_printf("node%u " TOPOLOGY_DEFAULT_DEVICE, number));
    for (uint32_t i = 0; i < shape->hosts * shape->ports; i++) {
        struct topology_node *adapter = topology->adapters->pdata[i % shape->hosts];
        struct topology_port *port =
            cable(adapter, topology->switches->pdata[i / plan->down], shape->speed);

        port->guid = adapter->guid + port->number;
        port->lmc = shape->lmc;
        port->lid = (uint16_t)((i + 1) << shape->lmc);
    }
}

static void mark_generated(void *node, G_GNUC_UNUSED void *data)
{
    ((struct topology_node *)node)->guid_generated = true;
}

struct topology *topology_fat_tree(const struct fat_tree *shape, unsigned line,
                                   struct ibway_problems *problems)
{
    uint64_t host_ports = (uint64_t)shape->hosts * shape->ports;
    uint32_t radix = shape->radix ? shape->radix : DEFAULT_RADIX;
    struct plan plan = make_plan(shape->hosts, (uint32_t)MIN(host_ports, INT32_MAX), radix);
    uint64_t lids = (host_ports << shape->lmc) + switch_count(&plan);
    /* No port can have the range that starts at LID 0, though switches can use the rest of it. */
    uint64_t last_host_lid = ((host_ports + 1) << shape->lmc) - 1;

    lids = MAX(lids, last_host_lid);
    if (lids > IBWAY_MAX_UNICAST_LID) {
        ibway_problems_add(problems, line, IBWAY_PROBLEM_ERROR,
                           "this fabric needs %" G_GUINT64_FORMAT
                           " LIDs with its switches, and a subnet has only 49151",
                           lids);
        return NULL;
    }
    if (radix % 2 || plan.pods > radix) {
        ibway_problems_add(problems, line, IBWAY_PROBLEM_ERROR,
                           "switches of %u ports cannot make this tree: 'radix' must be even, and "
                           "large enough for three levels",
                           radix);
        return NULL;
    }

    struct topology *topology = topology_new();

    for (uint32_t number = 1; number <= switch_count(&plan); number++)
        topology_add_node(topology, true, SWITCH_GUIDS + number,
                          g_strdup_printf("switch%u", number))
            ->port_count = (uint8_t)radix;
    add_hosts(topology, shape, &plan);
    cable_switches(topology->switches, &plan, shape->speed);
    g_ptr_array_foreach(topology->switches, mark_generated, NULL);
    g_ptr_array_foreach(topology->adapters, mark_generated, NULL);
    topology_settle_lids(topology);
    topology->reassigned_lids = 0;
    topology_make_hosts(topology, false);
    return topology;
}
