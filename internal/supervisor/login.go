package supervisor

import (
	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/login"
)

// lend returns l for the gateway. A file has one keeper for the supervisor's life, since that may hold a renewal. The caller holds n.mu.
func (n *network) lend(l login.Login) gateway.Login {
	if n.keepers == nil {
		n.keepers = map[string]*login.Keeper{}
	}
	if n.keepers[l.File] == nil {
		n.keepers[l.File] = &login.Keeper{Login: l, Transport: n.s.host.Env.Transport()}
	}
	return gateway.Login{Secret: l.Secret(), Requests: l.Requests, Token: n.keepers[l.File].Token}
}

// Close waits for the renewal of a login, which would be lost with this process.
func (n *network) Close() (unsaved []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, keeper := range n.keepers {
		if err := keeper.Close(); err != nil {
			unsaved = append(unsaved, err.Error()+"; "+keeper.Login.Advice())
		}
	}
	return unsaved
}
