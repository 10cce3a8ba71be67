/* The rare paths of the connection manager, which the seeded search must reach. */
#ifndef IBWAY_CM_PROBES_H
#define IBWAY_CM_PROBES_H

#define CM_PROBES(X) \
    X(MRA_SENT, "cm-mra-sent-by-itself") \
    X(MRA_WAIT, "cm-mra-extends-wait") \
    X(ANSWERED_AGAIN, "cm-duplicate-answered-again") \
    X(REQ_AFTER_END, "cm-req-after-the-end") \
    X(REP_AFTER_END, "cm-rep-after-the-end") \
    X(STALE, "cm-stale-connection") \
    X(BACKLOG_FULL, "cm-backlog-full") \
    X(PEER_ACTIVE, "cm-peer-stays-active") \
    X(PEER_PASSIVE, "cm-peer-turns-passive") \
    X(FIRST_DATA, "cm-established-by-data") \
    X(DREQ_BEFORE_RTU, "cm-dreq-before-rtu") \
    X(CROSSED_DREQS, "cm-crossed-disconnects") \
    X(UNKNOWN_DREQ, "cm-dreq-for-no-connection") \
    X(WITHDRAWN, "cm-request-withdrawn") \
    X(GAVE_UP, "cm-gave-up") \
    X(REDIRECTED, "cm-request-sent-by-a-new-path") \
    X(PORT_DOWN, "cm-port-down-while-connecting") \
    X(LAP_AGAIN, "cm-duplicate-lap") \
    X(MIGRATED, "cm-migrated")

#define CM_PROBE_ENUMERATOR(name, text) CM_PROBE_##name,
enum cm_probe { CM_PROBES(CM_PROBE_ENUMERATOR) CM_PROBE_COUNT };

#endif
