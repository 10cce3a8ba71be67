/* Registered memory: from keys to addresses in a process, and copies between processes. */
#ifndef SIM_LIVE_DATAPATH_BUFFERS_H
#define SIM_LIVE_DATAPATH_BUFFERS_H

#include "sim/live/datapath/ring.h"

#include <rdma/rdma_user_rxe.h>
#include <sys/uio.h>

struct buffers {
    struct address_space space;
    uint64_t size;
    unsigned count;
    struct iovec parts[MAX_SGE + 1]; /* a datagram's GRH takes one more */
};

/* Begins a list with nothing in it. */
void buffers_begin(struct buffers *buffers, const struct address_space *space);
/* Begins a list in the engine's own memory, with those bytes in it. */
void buffers_of_own(struct buffers *buffers, const struct engine *engine, const void *bytes,
                    size_t size);
void buffers_add(struct buffers *buffers, uint64_t address, uint64_t size);
void buffers_prepend(struct buffers *buffers, const void *bytes, size_t size);

/* Adds a request's scatter list. False unless regions of `pd` cover it all with that access. */
bool buffers_add_local(struct buffers *buffers, const struct engine *engine, uint32_t pd,
                       const struct rxe_sge *list, unsigned count, unsigned access);
/* Adds what a peer of `qp` asks for. False unless a region or a window allows it. */
bool buffers_add_remote(struct buffers *buffers, const struct engine *engine,
                        const struct record *qp, uint32_t rkey, uint64_t iova, uint64_t size,
                        unsigned access);

enum copy_result { COPY_DONE, COPY_BAD_SOURCE, COPY_BAD_TARGET };

/*
 * Copies all of `from` to the start of `to`, which must have room. After a failure some of it may
 * have arrived, and only the server can tell which end was at fault.
 */
enum copy_result buffers_copy(const struct engine *engine, const struct buffers *to,
                              const struct buffers *from);
/* Whether the process still runs the program that it ran when it was described. */
bool space_is_alive(const struct engine *engine, const struct address_space *space);

#endif
