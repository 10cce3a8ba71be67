executable('sa-server', 'sa_server.c', dependencies: [sim, ibumad])
