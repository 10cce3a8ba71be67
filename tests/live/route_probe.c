/* Prints the route that librdmacm gets for each address: SGID DGID SLID DLID, or "none". */
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>

static void print_route(const struct rdma_addrinfo *info)
{
    const struct ibv_path_data *route = info->ai_route;
    char sgid[INET6_ADDRSTRLEN], dgid[INET6_ADDRSTRLEN];

    if (info->ai_route_len < sizeof(*route)) {
        puts("none");
        return;
    }
    printf("%s %s %u %u\n", inet_ntop(AF_INET6, &route->path.sgid, sgid, sizeof(sgid)),
           inet_ntop(AF_INET6, &route->path.dgid, dgid, sizeof(dgid)), ntohs(route->path.slid),
           ntohs(route->path.dlid));
}

int main(int argc, char **argv)
{
    struct rdma_addrinfo hints = {.ai_port_space = RDMA_PS_TCP, .ai_qp_type = IBV_QPT_RC}, *info;

    for (int i = 1; i < argc; i++) {
        if (rdma_getaddrinfo(argv[i], "7471", &hints, &info) != 0) {
            perror("rdma_getaddrinfo");
            return 1;
        }
        print_route(info);
        rdma_freeaddrinfo(info);
    }
    return 0;
}
