/* The HTTP endpoint of a daemon: GET /metrics and GET /health. It has no authentication. */
#ifndef NEPH_SERVICE_MONITOR_H
#define NEPH_SERVICE_MONITOR_H

#include "service/daemon.h"
#include "service/host.h"

/* Listens, unless the setting is off, and lasts until the host is closed. If the configuration is
 * silent and the default address is taken, as with several daemons on one machine, it only warns.
 */
NEPH_CHECK neph_result neph_monitor_attach(neph_host *host, const neph_daemon *daemon,
                                           const neph_daemon_config *config, neph_error *error);

#endif
