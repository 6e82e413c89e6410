package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/gateway/gatewaytest"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
)

const (
	crowd     = 200
	madeUpKey = "made-up-key-5f1c9b7e"
	// siteRole is the argument that makes this program serve site at guestSite, inside a guest.
	siteRole, guestSite = "serve-site", "127.0.0.1:8080"
)

// site serves /zeros/SIZE, /discard, /crowd once a whole crowd is waiting for it, and /events.
func site(events <-chan string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/zeros/{size}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", r.PathValue("size"))
		size, _ := strconv.Atoi(r.PathValue("size"))
		for zeros := make([]byte, chunk); size > 0; size -= chunk {
			_, _ = w.Write(zeros)
		}
	})
	mux.HandleFunc("/discard", func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.CopyBuffer(new(counter), r.Body, make([]byte, chunk))
	})
	var arriving sync.WaitGroup
	arriving.Add(crowd)
	mux.HandleFunc("/crowd", func(w http.ResponseWriter, _ *http.Request) {
		arriving.Done()
		arriving.Wait()
		_, _ = w.Write(make([]byte, chunk))
	})
	mux.HandleFunc("/events", func(w http.ResponseWriter, _ *http.Request) {
		for w.(http.Flusher).Flush(); ; w.(http.Flusher).Flush() {
			event, more := <-events
			if !more {
				return
			}
			_, _ = io.WriteString(w, event)
		}
	})
	return mux
}

func secureServer(ca *gateway.Authority, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2, server.TLS = true, ca.ServerConfig(policy.HostName)
	server.StartTLS()
	return server
}

// inGuest returns a guest's name for a server.
func inGuest(server *httptest.Server) string {
	return fmt.Sprint(policy.HostName, ":", server.Listener.Addr().(*net.TCPAddr).Port)
}

func (b *bench) network(ctx context.Context) {
	ca, err := gateway.LoadAuthority(b.dir + "/ca.key")
	if !b.ok(err) || !b.ok(os.WriteFile(b.dir+"/ca.pem", []byte(ca.PEM()), 0o600)) {
		return
	}
	b.env = []string{"SSL_CERT_FILE=" + b.dir + "/ca.pem", "KEY=" + madeUpKey}
	plain, masked := httptest.NewServer(site(nil)), httptest.NewServer(site(nil))
	secure, intercepted := secureServer(ca, site(nil)), secureServer(ca, site(nil))
	for _, server := range []*httptest.Server{plain, masked, secure, intercepted} {
		defer server.Close()
	}
	raw, stop := b.rawChannel(ctx)
	if b.err != nil {
		return
	}
	defer stop()
	b.sandbox("secret", "set", "KEY", "--from-env", "KEY", "--host", inGuest(masked), "--host", inGuest(intercepted))
	b.sandbox("up", "--secret", "KEY", "--allow", inGuest(plain), "--allow", inGuest(secure))

	size := int64(128 << 20)
	if b.nested {
		size /= 8
	}
	b.serveInGuest(size)
	upload := func(base string) measure {
		return b.timed("exec", "--", "curl", "-fsS", "-T", "zeros", base+"/discard")
	}
	download := func(base string) measure {
		return b.timed("exec", "--", "curl", "-fsS", "-o", "/dev/null", fmt.Sprint(base, "/zeros/", size))
	}
	took := medians(3, func() time.Duration {
		start := time.Now()
		b.ok(binary.Write(raw, binary.BigEndian, -size))
		for sent, zeros := int64(0), make([]byte, chunk); sent < size && b.err == nil; sent += chunk {
			_, err := raw.Write(zeros)
			b.ok(err)
		}
		_, err := raw.Read(make([]byte, 1))
		b.ok(err)
		return time.Since(start)
	}, download("http://"+inGuest(plain)), download("http://"+inGuest(masked)), download("https://"+inGuest(secure)), download("https://"+inGuest(intercepted)),
		download("http://"+guestSite), upload("http://"+inGuest(plain)), upload("http://"+guestSite))
	for i, how := range []string{"HTTP", "HTTP from a secret's host", "HTTPS", "HTTPS from a secret's host"} {
		b.ratio(fmt.Sprintf("%d MiB into `curl`, %s", size>>20, how), took[1+i], "the raw channel", took[0], 2)
	}
	b.ratio(fmt.Sprintf("%d MiB into `curl`, HTTP", size>>20), took[1], "from a server in the guest", took[5], 1.5)
	b.ratio(fmt.Sprintf("%d MiB out of `curl`, HTTP", size>>20), took[6], "to a server in the guest", took[7], 1.5)

	var statuses strings.Builder
	cmd := b.command("exec", "--", "curl", "-s", "--parallel", "--parallel-immediate", "--parallel-max", fmt.Sprint(crowd), "--max-time", "300",
		"-o", "/dev/null", "-w", "%{exitcode}:%{http_code} ", fmt.Sprintf("http://%s/crowd?[1-%d]", inGuest(plain), crowd))
	cmd.Stdout = &statuses
	all := b.time(cmd)
	failed := crowd - strings.Count(statuses.String(), "0:200 ")
	b.row(fmt.Sprintf("%d connections at once", crowd), fmt.Sprintf("%d errors, %s", failed, round(all)), "", "", "no error", failed == 0)
	if !b.nested {
		b.event(ctx, ca)
	}
}

// serveInGuest starts the same server inside the guest, and makes a file of zeros to upload.
func (b *bench) serveInGuest(size int64) {
	self, err := os.Open("/proc/self/exe")
	if !b.ok(err) {
		return
	}
	defer self.Close()
	install := b.command("exec", "--", "sh", "-ec", fmt.Sprintf("cat >bench; chmod +x bench; head -c %d /dev/zero >zeros", size))
	install.Stdin = self
	b.time(install)
	b.sandbox("exec", "-d", "--", "./bench", siteRole)
	b.sandbox("exec", "--", "curl", "-fsS", "--retry", "30", "--retry-delay", "1", "--retry-connrefused", "http://"+guestSite+"/zeros/0")
}

// event leaves out the VM: its client is a TCP/IP stack in this process, whose own time counts against the gateway.
func (b *bench) event(ctx context.Context, ca *gateway.Authority) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	host := policy.Pattern{Name: policy.HostName, Port: 443}
	world := &gatewaytest.World{Servers: map[string]string{}, Roots: x509.NewCertPool()}
	world.Roots.AddCert(ca.Leaf)
	guest, err := gatewaytest.New(ctx, world, gateway.Access{
		Policy:  policy.Policy{Mode: policy.Allowlist, Rules: []policy.Rule{{Host: host}}},
		Secrets: []spec.Secret{{Name: "KEY", Value: madeUpKey, Hosts: []policy.Pattern{host}}},
	}, b.dir+"/guest.key", io.Discard)
	if !b.ok(err) {
		return
	}
	direct := &http.Client{Transport: &http.Transport{ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{RootCAs: world.Roots, ServerName: policy.HostName}}}
	var measures []measure
	for _, client := range []*http.Client{guest.Client, direct} {
		events := make(chan string)
		server := secureServer(ca, site(events))
		defer server.Close()
		defer close(events)
		url := server.URL
		if client == guest.Client {
			url, world.Servers["127.0.0.1:443"] = "https://"+policy.HostName, server.Listener.Addr().String()
		}
		reply, err := client.Get(url + "/events")
		if !b.ok(err) {
			return
		}
		defer reply.Body.Close()
		lines := bufio.NewReader(reply.Body)
		measures = append(measures, func() time.Duration {
			time.Sleep(5 * time.Millisecond) // so that everything has gone to sleep
			start := time.Now()
			events <- "data: " + strings.Repeat("token ", 20) + "\n"
			_, err := lines.ReadString('\n')
			b.ok(err)
			return time.Since(start)
		})
	}
	took := medians(201, measures...)
	added := took[0] - took[1]
	b.row("Host time that interception adds to an event", fmt.Sprintf("%.2f ms", added.Seconds()*1000), "", "", "< 2 ms", added < 2*time.Millisecond)
}
