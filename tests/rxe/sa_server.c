/* The simulator's SA as a server on a real port. It prints a line for each request. */
#include "sim/fabric/sa.h"

#include <err.h>
#include <infiniband/umad.h>
#include <infiniband/umad_sa.h>
#include <infiniband/umad_types.h>
#include <stdio.h>
#include <string.h>

struct server {
    struct fabric *fabric;
    int id;
    int agent;
};

static void respond(const struct server *server, const void *request, const GByteArray *response)
{
    g_autofree void *umad = g_malloc0(umad_size() + MAX(response->len, IBWAY_MAD_SIZE));
    ib_mad_addr_t *to = umad_get_mad_addr(umad);

    *to = *umad_get_mad_addr((void *)request);
    to->qkey = htobe32(UMAD_QKEY);
    memcpy(umad_get_mad(umad), response->data, response->len);
    if (umad_send(server->id, server->agent, umad, (int)response->len, 0, 0) < 0)
        warn("cannot respond");
}

static void serve_one(const struct server *server)
{
    g_autofree void *umad = g_malloc0(umad_size() + IBWAY_MAD_SIZE);
    g_autoptr(GByteArray) response = g_byte_array_new();
    const struct fabric_port *requester;
    struct ibway_sa_header header;
    int length = IBWAY_MAD_SIZE;
    struct ibway_gid gid;
    size_t records;

    if (umad_recv(server->id, umad, &length, -1) < 0)
        err(1, "cannot receive");
    memcpy(gid.raw, umad_get_mad_addr(umad)->gid, sizeof(gid.raw));
    requester = fabric_port_by_gid(server->fabric, &gid);
    if (umad_status(umad) || !requester ||
        !ibway_sa_header_decode(&header, umad_get_mad(umad), (size_t)length))
        return;
    records = sa_answer(server->fabric, requester, umad_get_mad(umad), (size_t)length, response);
    printf("method 0x%02x attribute 0x%02x: %zu records in %u bytes\n", header.method,
           header.attribute, records, response->len);
    if (response->len)
        respond(server, umad, response);
}

int main(int argc, char **argv)
{
    long methods[16 / sizeof(long)] = {1L << IBWAY_SA_GET | 1L << IBWAY_SA_GET_TABLE};
    struct topology *topology;
    GError *error = NULL;
    struct server server;

    if (argc != 3)
        errx(2, "usage: sa-server DEVICE TOPOLOGY");
    topology = topology_load(argv[2], &error);
    if (!topology)
        errx(2, "%s", error->message);
    server.fabric = fabric_new(topology, 1);
    server.id = umad_open_port(argv[1], 1);
    if (server.id < 0)
        err(1, "cannot open %s", argv[1]);
    server.agent = umad_register(server.id, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION,
                                 UMAD_RMPP_VERSION, methods);
    if (server.agent < 0)
        err(1, "cannot register as the SA");
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    for (;;)
        serve_one(&server);
}
