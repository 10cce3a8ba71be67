/*
 * Preloaded into a program on the live fabric, this adds faults of the host's own libraries. Each
 * is on while a file of its name is in the folder $FAKE_FAULTS.
 *
 *     no-umad       umad_open_port() fails, as it does without the ib_umad module
 *     no-send       umad_send() fails
 *     slow-pkeys    ibv_query_pkey(), past index 0, does not return until the file is removed
 *
 * It also keeps a driver's view of a queue pair: like mlx4 and mlx5, it does not know of SQE.
 */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/umad.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static bool is_on(const char *fault)
{
    char path[4096];

    snprintf(path, sizeof(path), "%s/%s", getenv("FAKE_FAULTS"), fault);
    return access(path, F_OK) == 0;
}

int umad_open_port(const char *ca_name, int portnum)
{
    return is_on("no-umad") ? -EOPNOTSUPP : NEXT(umad_open_port)(ca_name, portnum);
}

int umad_send(int portid, int agentid, void *umad, int length, int timeout_ms, int retries)
{
    if (!is_on("no-send"))
        return NEXT(umad_send)(portid, agentid, umad, length, timeout_ms, retries);
    errno = EINVAL;
    return -EIO;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    if (index > 0 && is_on("slow-pkeys")) {
        fputs("reading a pkey slowly\n", stderr);
        while (is_on("slow-pkeys"))
            usleep(5000);
    }
    return NEXT(ibv_query_pkey)(context, port_num, index, pkey);
}

/* Without the current state, such a driver tells the adapter to go from RTS to RTS, which fails. */
int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    struct ibv_qp_init_attr unused;
    struct ibv_qp_attr now;

    if (attr->qp_state == IBV_QPS_RTS && !(attr_mask & IBV_QP_CUR_STATE) &&
        !ibv_query_qp(qp, &now, IBV_QP_STATE, &unused) && now.qp_state == IBV_QPS_SQE)
        return EINVAL;
    return NEXT(ibv_modify_qp)(qp, attr, attr_mask);
}
