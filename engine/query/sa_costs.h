/* Our guess of what the SA's work costs it, which is OpenSM's. No lookup may depend on it. */
#ifndef IBWAY_QUERY_SA_COSTS_H
#define IBWAY_QUERY_SA_COSTS_H

#include <ibway/resolver.h>

#define SA_QUERY_NS (20 * IBWAY_US)
#define SA_RECORD_NS UINT64_C(600)
#define SA_SEGMENT_NS (5 * IBWAY_US)

#endif
