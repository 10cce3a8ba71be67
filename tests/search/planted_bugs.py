"""Realistic bugs, each as one edit to the engine, and a way to build the simulator with one.

Run it to see what the search makes of each:  python3 tests/search/planted_bugs.py [NAME...]
"""
import collections
import pathlib
import subprocess
import sys
import tempfile

from changed_engine import ROOT, build_engine, link

SEEDS = "1-20000"

# `rules` are the checkers that may be the first to notice.
Bug = collections.namedtuple("Bug", "name file right wrong rules")

BUGS = [
    Bug("all-users-in-one-lane", "base/turns.c",
        "        if (((struct ibway_lane *)link->data)->owner == owner)\n", "", "turns"),
    Bug("one-user-can-fill-the-request-table", "resolver/shares.c",
        "!held || held + (is_user(owner) ? shares->of_users : 0) < limit",
        "shares->total + 0 * held < limit", "turns"),
    Bug("response-credit-lost-on-a-failed-send", "resolver/resolver.c",
        "        responder_on_sent(&ep->responder);",
        "        ep->responder.in_flight -= ok;", "credit recovery unverified"),
    Bug("credit-lost-when-the-query-has-gone", "query/address.c",
        "        find_neighbour(attempt->query);\n",
        "        find_neighbour(attempt->query);\n    else\n        attempt->released = true;\n",
        "credit recovery unverified crash"),
    Bug("sa-depth-exceeded-by-one", "query/sa_client.c",
        "sa->credits.held.length < depth", "sa->credits.held.length <= depth", "credit"),
    Bug("new-qpn-ignored", "cache/learn.c",
        "    peer->qpn = from->qpn;\n", "    if (!peer->qpn)\n        peer->qpn = from->qpn;\n",
        "recovery unverified"),
    Bug("waiter-never-queued", "resolver/waiter.c",
        "    waiter->rounds++;\n",
        "    if (query->waiters.length == 1 && query->tries)\n        return;\n"
        "    waiter->rounds++;\n", "deadline leak crash"),
    Bug("old-lid-in-a-requery", "query/path.c",
        "    if (key->addr.type == IBWAY_ADDR_LID)\n",
        "    if (cache_peer_named(&query->ep->cache, &key->addr))\n"
        "        path.dlid = cache_peer_named(&query->ep->cache, &key->addr)->lid;\n"
        "    if (key->addr.type == IBWAY_ADDR_LID)\n", "recovery stale"),
    Bug("paths-kept-when-the-local-lid-changes", "resolver/port.c",
        "distrust(ep, change.moved);", "distrust(ep, false);", "untrue stale"),
    Bug("binding-follows-its-peer-to-a-new-lid", "cache/cache.c",
        "binding->lid == binding->peer->lid && binding->qpn == binding->peer->qpn",
        "(binding->peer->lid || !binding->lid)", "untrue"),
    Bug("verify-interval-in-minutes", "resolver/facts.c",
        "verify_interval_s * IBWAY_SECOND", "verify_interval_s * IBWAY_MINUTE", "stale audit"),
    Bug("unverified-answer-not-counted", "resolver/states.c",
        ": IBWAY_STEP_ANSWER_UNVERIFIED;", ": IBWAY_STEP_ANSWER;", "stale announced"),
    Bug("held-queries-forgotten-after-a-short-table", "query/table.c",
        "        /* A second table would leave out",
        "        while (table->sa->paths.length)\n"
        "            query_resend_after(ibway_turns_first(&table->sa->paths), IBWAY_MINUTE);\n"
        "        /* A second table would leave out", "recovery credit"),
    Bug("join-is-not-retried", "query/sa_client.c",
        "else if (query_is_for_path(query) || query->key.kind == QUERY_JOIN)",
        "else if (query_is_for_path(query))", "recovery unverified"),
    Bug("reregister-ignored", "resolver/port.c",
        "!change.any && prompt == IBWAY_PROMPT_NONE", "!change.any", "recovery unverified"),
    Bug("queue-pair-not-replaced", "resolver/resolver.c",
        "        endpoint_on_failed(ep);", "        endpoint_close(ep);", "recovery unverified"),
    Bug("qos-class-left-out-of-the-key", "cache/keys.c",
        "a->qos_class == b->qos_class", "true", "untrue"),
    Bug("budget-has-twice-the-burst", "query/budget.c",
        "if (debt_ns <= IBWAY_MULTICAST_BURST", "if (debt_ns <= 2 * IBWAY_MULTICAST_BURST",
        "budget"),
    Bug("queue-pair-opened-on-a-port-that-is-down", "query/queue_pair.c",
        "!ep->port->info.active || ", "", "port-down"),
    Bug("deadline-restarts-at-each-step", "resolver/waiter.c",
        "    waiter->rounds++;\n",
        "    waiter->rounds++;\n"
        "    waiter->deadline_ns = time_now(ep) + port_deadline_ns(ep->port);\n", "deadline"),
    Bug("nodelay-answered-twice", "resolver/lookup.c",
        "    waiter_fail(waiter, IBWAY_CAUSE_NOT_CACHED);",
        "    successor.role = FOR_CLIENT;\n    successor.cookie = waiter->cookie;\n"
        "    waiter_fail(waiter, IBWAY_CAUSE_NOT_CACHED);", "once"),

    Bug("wrong-traffic-class", "cache/cache.c",
        ".traffic_class = cached->traffic_class,", ".traffic_class = key->traffic_class,",
        "untrue"),
    Bug("reversible-bit-lost", "cache/cache.c",
        ".reversible = path->reversible,", "", "untrue"),
    Bug("hop-limit-lost", "cache/cache.c", ".hop_limit = path->hop_limit,", "", "untrue"),
    Bug("never-announces", "query/announce.c",
        "announcer_address(announcer, i)->type != IBWAY_ADDR_GID)", "false)", "announced"),
    Bug("served-before-the-sa-confirms", "resolver/states.c",
        "if (facts->sa_may_confirm && !facts->sa_is_late)", "if (false)", "stale unverified"),
    Bug("checks-need-a-verify-rate", "resolver/checks.c",
        "    return !checks->queue.length && rate_allows(checks);",
        "    return !checks->queue.length && checks->context->options.verify_rate > 0;",
        "stale unverified"),
    Bug("kernel-gets-a-doubtful-path", "resolver/facts.c",
        " || waiter->owner == IBWAY_OWNER_KERNEL", "", "stale unverified announced"),
    Bug("neighbour-news-ignored", "resolver/from_peers.c",
        "        on_neighbour_news(ep, addr, &gid);\n", "", "announced"),
    Bug("address-given-up-is-still-served", "resolver/facts.c",
        " || proof == IBWAY_UNCHECKABLE", "", "stale unverified"),
    Bug("service-id-left-out", "query/qos.c",
        "return set->automatic && !qos_is_off(qos);", "return false;", "untrue announced audit"),
    Bug("no-audits", "resolver/audit.c",
        "    refresh_path(auditor->best.ep, &gid, &auditor->best.key);\n", "", "audit"),
    Bug("audit-corrects-only-one-path", "resolver/audit.c",
        "        ep->local.port->suspect_ns = asked_ns;\n", "", "audit"),
    Bug("retrained-peer-keeps-its-rate", "cache/learn.c",
        "        if (changed)\n            cache_drop_paths(cache, peer);\n", "", "announced"),
    Bug("virtual-function-stands-for-its-lid", "cache/learn.c",
        "        peer->is_virtual = from->port.is_virtual;\n"
        "        peer->is_physical = !from->port.is_virtual;\n",
        "        peer->is_physical = true;\n", "untrue recovery"),
    Bug("no-grh-for-the-sa", "query/sa_client.c",
        "else if (port->info.requires_grh)", "else if (false)", "recovery"),
    Bug("link-local-prefix-not-understood", "resolver/select.c",
        "        target = addr_on_subnet(port, &target);", "        ;", "recovery untrue"),
    Bug("alias-answered-with-the-first-gid", "cache/cache.c",
        "cache->port->gids[key->source_index]", "cache->port->gids[0]", "untrue"),
    Bug("only-the-first-partition-is-tried", "resolver/select.c",
        "(any_port || ep->next_choice != ep) && names_no_partition(lookup);", "false;", "recovery"),
    Bug("gateway-takes-the-whole-deadline", "resolver/from_peers.c",
        "            wake_on_off_link(query);", "            ;", "deadline"),
    Bug("flush-loses-preloaded-entries", "resolver/resolver.c",
        "    learn_forget(&ep->local.cache, &target);\n",
        "    learn_forget(&ep->local.cache, &target);\n    preload_destroy(&ep->port->preload);\n",
        "recovery"),
    Bug("line-taken-out-is-still-served", "cache/preload.c",
        "    if (is_empty(&preload->previous))\n", "    if (true)\n", "untrue stale recovery"),
    Bug("second-claim-is-not-reported", "resolver/from_peers.c",
        "    if (announced && !own_port && !packet->age_ns &&", "    if (false &&", "conflict"),
    Bug("repeated-answer-taken-for-a-rival", "query/address.c",
        " && !ibway_gid_equal(&client->claims[i].gid, gid)", "", "conflict"),
    Bug("failed-send-is-blamed-on-the-sa", "resolver/wake.c",
        "QUERY_PATH) {\n        resume_without_sa(query);\n", "QUERY_PATH) {\n", "deadline"),

    Bug("connect-keeps-a-dead-path", "connect/transitions.c",
        "    else if (input->path->dlid)\n", "    else if (false)\n", "cm-path"),
    Bug("connect-asks-the-cache-again", "connect/transitions.c",
        "    action->resolve.afresh = true;\n", "", "cm-path"),
    Bug("fresh-path-is-not-taken", "connect/transitions.c",
        "input->path->dlid == old->dlid &&", "", "cm-path"),
    Bug("grh-only-above-one-hop", "cm/paths.c",
        "path->hop_limit > 0)", "path->hop_limit > 1)", "cm-path"),
    Bug("rejected-request-forgotten-at-once", "cm/teardown.c",
        "+ duplicate_window_ns(connection)", "+ duplicate_window_ns(connection) / 1000000",
        "cm-once"),
    Bug("stale-connection-not-detected", "cm/requests.c",
        "    if (!old)\n", "    if (!old || old->state == IBWAY_CM_ESTABLISHED)\n", "cm-qp"),
    Bug("rej-ignored-once-established", "cm/receive.c",
        "HANDSHAKE | CONNECTED | STATE(DREQ_SENT), on_rej", "HANDSHAKE | STATE(DREQ_SENT), on_rej",
        "cm-agree"),
    Bug("destroy-sends-no-dreq", "cm/teardown.c",
        "        cm_send_dreq(connection, NO_DATA);", "        cm_end(connection, true);",
        "cm-agree"),
    Bug("crossed-dreq-stops-the-timer", "connect/transitions.c",
        "{LIVE | IN(DISCONNECTED), on_dreq}", "{OPENING | IN(CONNECTED), on_dreq}", "cm-stuck"),
    Bug("duplicate-lap-delivered", "cm/receive.c",
        "!newer && hash == connection->lap_hash;", "newer < 0 && hash == connection->lap_hash;",
        "cm-once"),
    Bug("psn-of-the-wrong-side", "cm/requests.c",
        "attributes->send_psn = message->psn;", "attributes->send_psn = attributes->receive_psn;",
        "cm-agree"),
    Bug("passive-side-never-resends", "cm/requests.c",
        "req->max_retries);", "req->max_retries >> 4);", "cm-retry"),
    Bug("withdrawn-request-leaked", "connect/service.c",
        "    if (error == IBWAY_CM_WITHDRAWN)\n", "    if (error == IBWAY_CM_WRONG_STATE)\n",
        "cm-leak"),
]


def build_with(bug, folder):
    """Builds folder/ibway-sim with the bug."""
    source = ROOT / "engine" / bug.file
    text = source.read_text()
    assert text.count(bug.right) == 1, f"{bug.name}: its line is no longer in {bug.file} once"
    assert build_engine(source, text.replace(bug.right, bug.wrong), folder), bug.name
    return link("sim/ibway-sim", folder)


def hunt(program, folder):
    """The search's result, and the shrunk scenario if it found a failure."""
    result = subprocess.run([program, "search", "--seeds", SEEDS, "--jobs", "1",
                             "--max-failures", "1", "--out", folder],
                            capture_output=True, text=True)
    return result, next(folder.glob("seed-*.scn"), None)


def main(names):
    missed = 0
    for bug in BUGS:
        if names and bug.name not in names:
            continue
        with tempfile.TemporaryDirectory() as name:
            folder = pathlib.Path(name)
            _, found = hunt(build_with(bug, folder), folder)
            print(f"== {bug.name}\n{found.read_text() if found else 'NOT CAUGHT'}", flush=True)
            missed += not found
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
