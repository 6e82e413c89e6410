package devcontainer

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/spec"
)

// firstUserPort is the lowest port on which the host can listen without root.
const firstUserPort = 1024

func (c *Config) takePorts(doc document) error {
	for _, text := range doc.ForwardPorts {
		host, number, hasHost := strings.Cut(text, ":")
		if !hasHost {
			host, number = "localhost", text
		}
		port, err := spec.ParsePort(number)
		if err != nil || strings.Contains(number, ":") {
			return fmt.Errorf("forwardPorts: %.100q is neither a port nor HOST:PORT", text)
		}
		if host != "localhost" && host != "127.0.0.1" && !c.compose.forward(host, port.Guest) {
			c.passOver("forwardPorts: %.100s is not a port of the sandbox or of one of its services", text)
			continue
		}
		c.publish(port)
	}
	for _, text := range doc.AppPort {
		port, err := spec.ParsePort(strings.TrimSuffix(text, "/tcp"))
		if err != nil {
			c.passOver("appPort: %.100s is not a single TCP port", text)
			continue
		}
		c.publish(port)
	}
	return spec.CheckPortCount(c.Ports)
}

func (c *Config) publish(port spec.Port) {
	if port.Host.Port() < firstUserPort {
		port.Host = netip.AddrPortFrom(port.Host.Addr(), 0)
	}
	c.Ports = append(slices.DeleteFunc(c.Ports, port.Clashes), port)
}
