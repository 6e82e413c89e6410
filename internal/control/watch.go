package control

import "github.com/sandbox/sandbox/internal/wire"

// RetryWatch says that a command has synced the workspace, so a watch that was stuck may now get on.
var RetryWatch = wire.Service[wire.None, wire.None]{Name: "retry watch"}
