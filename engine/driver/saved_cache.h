/* The cache as bytes, to outlast a restart. docs/recordings.md has the layout. */
#ifndef IBWAY_DRIVER_SAVED_CACHE_H
#define IBWAY_DRIVER_SAVED_CACHE_H

#include "engine/driver/driver.h"
#include "engine/record/recording.h"

IBWAY_BEGIN_DECLS

/* The SM may have announced changes to a daemon that was not there, so an older one is refused. */
#define IBWAY_SAVED_CACHE_LIFE_NS (10 * IBWAY_MINUTE)

/* The header has the time, the boot and the options. NULL if no port is active. */
GByteArray *ibway_cache_save(const struct ibway_resolver *resolver,
                             const struct ibway_recording_header *header);

struct ibway_restored {
    size_t peers, paths;
    size_t ports, changed_ports; /* restored, and ignored because they are not as they were */
};

/*
 * Call it once the ports have been read, and before any packet or lookup. `now` is as the header of
 * a cache saved now would be. Returns NULL, or a phrase that says why none of it was restored.
 */
const char *ibway_cache_restore(struct ibway_driver *driver,
                                const struct ibway_recording_header *now, const uint8_t *bytes,
                                size_t size, struct ibway_restored *restored);

IBWAY_END_DECLS

#endif
