/*
 * Sends each MAD on standard input to the SA, and writes its response after a 16-bit length, which
 * is 0 if none came. It is a process of its own since ibsim's descriptor cannot be polled with
 * others, and since ibsim attaches a process to one port.
 */
#include "engine/base/bytes.h"
#include "engine/wire/sa.h"

#include <glib.h>
#include <infiniband/umad.h>
#include <stdio.h>
#include <string.h>

#define PATIENCE_MS 20000
#define TID_AT 8

/* ibsim writes the upper half of the transaction id, so the lower one tells responses apart. */
static int ask(int port, int agent, int sm_lid, struct ib_user_mad *umad, uint32_t number)
{
    uint8_t *mad = umad_get_mad(umad);
    uint64_t tid = ibway_get64(mad + TID_AT);
    int size;

    ibway_put64(mad + TID_AT, number);
    memset(umad, 0, umad_size());
    umad_set_addr(umad, sm_lid, 1, 0, (int)IBWAY_QKEY);
    if (umad_send(port, agent, umad, IBWAY_MAD_SIZE, PATIENCE_MS, 0) < 0)
        return 0;
    do {
        size = IBWAY_MAD_SIZE;
        if (umad_recv(port, umad, &size, PATIENCE_MS) < 0)
            return 0;
    } while (ibway_get32(mad + TID_AT + 4) != number);
    ibway_put64(mad + TID_AT, tid);
    return umad_status(umad) ? 0 : MIN(size, IBWAY_MAD_SIZE);
}

int main(int argc, char **argv)
{
    int port = argc == 2 && umad_init() == 0 ? umad_open_port(NULL, 0) : -1;
    int agent = port >= 0 ? umad_register(port, IBWAY_SA_CLASS, 2, 0, NULL) : -1;

    if (agent < 0) {
        fputs("usage, with libumad2sim preloaded: ask-opensm SM_LID\n", stderr);
        return 2;
    }

    g_autofree struct ib_user_mad *umad = g_malloc0(sizeof *umad + IBWAY_MAD_SIZE);
    /* The header is shorter where the kernel, or ibsim, has no pkey index in it. */
    uint8_t *mad = umad_get_mad(umad);
    uint8_t length[2];

    for (uint32_t number = 1; fread(mad, IBWAY_MAD_SIZE, 1, stdin) == 1; number++) {
        int size = ask(port, agent, (int)g_ascii_strtoll(argv[1], NULL, 10), umad, number);

        ibway_put16(length, (uint16_t)size);
        fwrite(length, sizeof length, 1, stdout);
        fwrite(mad, 1, (size_t)size, stdout);
        fflush(stdout);
    }
    umad_close_port(port);
    return 0;
}
