executable('sa-server', 'sa_server.c', dependencies: [sim, ibumad])
executable('agent-probe', 'agent_probe.c', dependencies: hw_connect)
