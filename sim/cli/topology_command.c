/* ibway-sim topology: reads a topology file, and says what is in it. */
#include "sim/commands.h"
#include "sim/terminal.h"
#include "sim/topology/topology.h"

#include <jansson.h>
#include <stdio.h>

static void print_json(const struct topology *topology)
{
    json_t *counts =
        json_pack("{s:i, s:i, s:i, s:i, s:i}", "switches", topology->switches->len, "adapters",
                  topology->adapter_count, "adapter_ports", topology->adapter_ports, "hosts",
                  topology->host_count, "reassigned_lids", topology->reassigned_lids);

    json_dumpf(counts, stdout, 0);
    putchar('\n');
    json_decref(counts);
}

static void print_counts(const struct topology *topology)
{
    printf("switches         %u\n"
           "adapters         %u\n"
           "adapter ports    %u\n"
           "hosts            %u (%s to %s)\n"
           "reassigned LIDs  %u\n",
           topology->switches->len, topology->adapter_count, topology->adapter_ports,
           topology->host_count, topology->hosts[0].name,
           topology->hosts[topology->host_count - 1].name, topology->reassigned_lids);
}

static void print_ports(const struct topology *topology)
{
    printf("%6s  %-24s %-12s %4s %6s %3s  %-18s  %s\n", "NUMBER", "HOST", "DEVICE", "PORT", "LID",
           "LMC", "GUID", "LINK");
    for (uint32_t i = 0; i < topology->host_count; i++) {
        const struct topology_host *host = &topology->hosts[i];

        for (guint j = 0; j < host->ports->len; j++) {
            const struct topology_port *port = host->ports->pdata[j];

            printf("%6u  %-24s %-12s %4u %6u %3u  0x%016" G_GINT64_MODIFIER "x  %ux%s\n", i + 1,
                   host->name, port->node->device, port->number, port->lid, port->lmc, port->guid,
                   port->lanes, port->speed->name);
        }
    }
}

static void print_cables(const struct topology *topology)
{
    printf("%-24s %6s %4s  %-24s %4s  %s\n", "SWITCH", "LID", "PORT", "LEADS TO", "PORT", "LINK");
    for (guint i = 0; i < topology->switches->len; i++) {
        const struct topology_node *node = topology->switches->pdata[i];
        g_autofree char *name = g_strescape(node->description, NULL);

        for (guint j = 0; j < node->ports->len; j++) {
            const struct topology_port *port = node->ports->pdata[j];
            g_autofree char *far = g_strescape(port->peer->node->description, NULL);

            printf("%-24s %6u %4u  %-24s %4u  %ux%s\n", name, node->lid, port->number, far,
                   port->peer->number, port->lanes, port->speed->name);
        }
    }
}

int topology_command(int argc, char **argv)
{
    gboolean json = false, ports = false, cables = false;
    const GOptionEntry flags[] = {
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Print the counts as a JSON object", NULL},
        {"ports", 0, 0, G_OPTION_ARG_NONE, &ports, "List each host's ports instead", NULL},
        {"cables", 0, 0, G_OPTION_ARG_NONE, &cables, "List each switch's cables instead", NULL},
        {0},
    };

    if (!command_parse(&argc, &argv, flags))
        return STATUS_BAD_INPUT;
    if (argc != 2)
        return command_misused("name one file");
    if (json + ports + cables > 1)
        return command_misused("choose one of --json, --ports and --cables");

    g_autoptr(GError) error = NULL;
    struct topology *topology = topology_load(argv[1], &error);

    if (!topology) {
        terminal_print(stderr, "%s\n", error->message);
        return STATUS_BAD_INPUT;
    }
    (json ? print_json : ports ? print_ports : cables ? print_cables : print_counts)(topology);
    topology_free(topology);
    return STATUS_OK;
}
