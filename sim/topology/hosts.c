/* Makes hosts of the adapters, by their descriptions. */
#include "sim/topology/builder.h"

#include <stdlib.h>
#include <string.h>

/* Leaves room for the "-N" of a port's name. */
#define MAX_NAME_LENGTH 59
#define MAX_RENAMED 256

/* A name must do as a folder's name, in a host list and in an address file. */
static bool usable_name(const char *name)
{
    struct ibway_addr addr;

    for (const char *at = name; *at; at++)
        if (!g_ascii_isgraph(*at) || strchr("/,[]#\"\\", *at))
            return false;
    return *name && strlen(name) <= MAX_NAME_LENGTH && !strchr(".-@", *name) &&
           g_ascii_strcasecmp(name, "all") != 0 && ibway_addr_parse(&addr, name) &&
           !ibway_addr_is_ip(&addr);
}

static bool mentions(const char *text, const char *const *words)
{
    for (; *words; words++)
        if (strcasestr(text, *words))
            return true;
    return false;
}

static bool has_digit(const char *word)
{
    return strpbrk(word, "0123456789") != NULL;
}

/* The first word that looks like "mlx5_0" or "HCA-1", or else the first that can be a name. */
static const char *find_device(char *const *words)
{
    const char *usable = NULL;

    if (!*words)
        return TOPOLOGY_DEFAULT_DEVICE;
    for (; *words; words++) {
        if (usable_name(*words) && g_ascii_isalpha(**words) && has_digit(*words))
            return *words;
        if (!usable && usable_name(*words))
            usable = *words;
    }
    return usable;
}

/* Returns the host's name, and sets the device's. A lone word, as ibsim has, is a name too. */
static char *name_adapter(struct topology_node *node, bool repeated)
{
    static const char *const brands[] = {"Mellanox", "ConnectX",   "InfiniHost", "BlueField",
                                         "Voltaire", "InfiniPath", "InfiniBand", "Technologies",
                                         "Adapter",  NULL};
    g_autofree char *text = g_strdup(node->description);
    char *words[8] = {0}, *rest;
    size_t count = 0;

    while (count < G_N_ELEMENTS(words) - 1 &&
           (words[count] = strtok_r(count ? NULL : text, " \t", &rest)))
        count++;

    const char *device = find_device(words + 1);
    /* A host may be named after a vendor, but then only a device follows. */
    bool branded =
        count > 2 ? mentions(node->description, brands) : device && mentions(device, brands);

    if (repeated || !count || !usable_name(words[0]) || !device || branded) {
        node->device = g_strdup(TOPOLOGY_DEFAULT_DEVICE);
        return g_strdup_printf("h-%016" G_GINT64_MODIFIER "x", node->guid);
    }
    node->device = g_strdup(device);
    return g_strdup(words[0]);
}

static bool has_device(const struct topology_host *host, const char *device)
{
    for (guint i = 0; i < host->ports->len; i++)
        if (strcmp(((struct topology_port *)host->ports->pdata[i])->node->device, device) == 0)
            return true;
    return false;
}

void topology_add_adapter(struct topology_host *host, struct topology_node *node)
{
    int stem = (int)strlen(node->device);

    while (stem && g_ascii_isdigit(node->device[stem - 1]))
        stem--;
    /* No real host has so many ports, and the search for a free name would be cubic. */
    for (unsigned number = 1; host->ports->len < MAX_RENAMED && has_device(host, node->device);
         number++) {
        g_autofree char *taken = node->device;

        node->device = g_strdup_printf("%.*s%u", stem, taken, number);
    }
    g_ptr_array_extend(host->ports, node->ports, NULL, NULL);
}

static gint compare_host_ports(const void *a, const void *b)
{
    const struct topology_port *x = *(struct topology_port *const *)a;
    const struct topology_port *y = *(struct topology_port *const *)b;
    int order = strcmp(x->node->device, y->node->device);

    return order ? order : x->number - y->number;
}

static int compare_hosts(const void *a, const void *b)
{
    return strcmp(((const struct topology_host *)a)->name, ((const struct topology_host *)b)->name);
}

/* Takes the name. */
static void add_to_host(struct topology *topology, struct topology_node *node, char *name)
{
    uint32_t number = topology_find_host(topology, name);

    if (number) {
        g_free(name);
    } else {
        number = ++topology->host_count;
        topology->hosts[number - 1] = (struct topology_host){name, g_ptr_array_new()};
        g_hash_table_insert(topology->host_numbers, name, GUINT_TO_POINTER(number));
    }
    topology_add_adapter(&topology->hosts[number - 1], node);
}

/* ibsim numbers its adapters from 0x100000, and gives every link an MTU of 2048. */
static bool is_dumped_from_ibsim(const struct topology_node *node)
{
    return !node->guid_generated && node->guid >> 20 == 1;
}

static void count_adapters(struct topology *topology)
{
    topology->subnets[0].mtu_code = ibway_mtu_code(2048);
    for (guint i = 0; i < topology->adapters->len; i++) {
        const struct topology_node *node = topology->adapters->pdata[i];

        if (node->is_router)
            continue;
        topology->adapter_count++;
        topology->adapter_ports += node->ports->len;
        /* An MTU of 4096 came with QDR. */
        for (guint j = 0; !is_dumped_from_ibsim(node) && j < node->ports->len; j++)
            if (((struct topology_port *)node->ports->pdata[j])->speed->lane_mbps >= 10000)
                topology->subnets[0].mtu_code = ibway_mtu_code(4096);
    }
}

void topology_make_hosts(struct topology *topology, bool by_name)
{
    g_autoptr(GHashTable) uses = topology_name_table();
    GPtrArray *adapters = topology->adapters;

    count_adapters(topology);
    for (guint i = 0; i < adapters->len; i++) {
        char *description = ((struct topology_node *)adapters->pdata[i])->description;
        guint before = GPOINTER_TO_UINT(g_hash_table_lookup(uses, description));

        g_hash_table_insert(uses, description, GUINT_TO_POINTER(before + 1));
    }
    topology->hosts = g_new0(struct topology_host, adapters->len + 1);
    for (guint i = 0; i < adapters->len; i++) {
        struct topology_node *node = adapters->pdata[i];
        bool repeated = GPOINTER_TO_UINT(g_hash_table_lookup(uses, node->description)) > 1;

        if (node->ports->len && !node->is_router &&
            !strcasestr(node->description, "Aggregation Node"))
            add_to_host(topology, node, name_adapter(node, repeated));
    }
    if (by_name)
        qsort(topology->hosts, topology->host_count, sizeof *topology->hosts, compare_hosts);
    for (uint32_t i = 0; i < topology->host_count; i++) {
        g_ptr_array_sort(topology->hosts[i].ports, compare_host_ports);
        g_hash_table_insert(topology->host_numbers, topology->hosts[i].name,
                            GUINT_TO_POINTER(i + 1));
    }
}
