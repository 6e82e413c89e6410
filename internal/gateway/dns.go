package gateway

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"strings"

	dns "golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/policy"
)

const (
	dnsPort      = 53
	dnsTTL       = 10
	maxQueries   = 256 // at once
	maxDatagram  = 512
	maxTXTString = 255
)

func (g *Gateway) serveQueries(ctx context.Context, conn net.PacketConn) {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var queries errgroup.Group
	queries.SetLimit(maxQueries)
	for {
		query := make([]byte, maxDatagram)
		n, from, err := conn.ReadFrom(query)
		if err != nil {
			return
		}
		queries.Go(func() error {
			if reply := g.answer(ctx, query[:n], maxDatagram); reply != nil {
				_, _ = conn.WriteTo(reply, from)
			}
			return nil
		})
	}
}

func (g *Gateway) serveQueryStream(ctx context.Context, conn net.Conn) {
	for {
		var size uint16
		if binary.Read(conn, binary.BigEndian, &size) != nil {
			return
		}
		query := make([]byte, size)
		if _, err := io.ReadFull(conn, query); err != nil {
			return
		}
		reply := g.answer(ctx, query, 1<<16-1)
		if reply == nil {
			return
		}
		_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
	}
}

// answer returns a reply of at most limit bytes, or nil if query is not a query. Nothing of a
// query is passed on except a name that the policy allows.
func (g *Gateway) answer(ctx context.Context, query []byte, limit int) []byte {
	var parser dns.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	question, err := parser.Question()
	if err != nil {
		return nil
	}
	reply := dns.Message{
		Header:    dns.Header{ID: header.ID, Response: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true},
		Questions: []dns.Question{question},
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	records, err := g.records(ctx, question)
	if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
		reply.RCode = dns.RCodeNameError
	} else if err != nil {
		reply.RCode = dns.RCodeServerFailure
	}
	for _, record := range records {
		reply.Answers = append(reply.Answers, dns.Resource{Header: dns.ResourceHeader{Name: question.Name, Class: dns.ClassINET, TTL: dnsTTL}, Body: record})
	}
	packed, err := reply.Pack()
	if err != nil || len(packed) > limit {
		reply.Answers, reply.Truncated = nil, true
		packed, _ = reply.Pack()
	}
	return packed
}

func (g *Gateway) records(ctx context.Context, q dns.Question) ([]dns.ResourceBody, error) {
	name, ok := policy.Canonical(q.Name.String())
	if !ok || strings.HasSuffix(name, ".arpa") {
		return nil, &net.DNSError{IsNotFound: true}
	}
	known := g.access.Load().Policy.Knows(name)
	if q.Type != dns.TypeA {
		if !known || name == policy.HostName {
			return nil, nil
		}
		return otherRecords(ctx, g.Host.Resolver, name, q.Type)
	}
	// A name that is not allowed gets an address too, at which the guest is told why.
	// Behind a proxy, the host may be unable to resolve what it can reach.
	if proxy, _ := g.proxyFor(policy.Target{Name: name, Port: 443}); known && proxy == nil {
		if _, err := g.names.resolve(ctx, g.Host.Resolver, name); err != nil {
			return nil, err
		}
	}
	return []dns.ResourceBody{&dns.AResource{A: g.names.standIn(name).As4()}}, nil
}

// otherRecords looks up the SRV, MX and TXT records that database and mail clients need.
func otherRecords(ctx context.Context, r Resolver, name string, kind dns.Type) (records []dns.ResourceBody, err error) {
	switch kind {
	case dns.TypeSRV:
		var found []*net.SRV
		_, found, err = r.LookupSRV(ctx, "", "", name)
		for _, s := range found {
			target, _ := dns.NewName(s.Target)
			records = append(records, &dns.SRVResource{Priority: s.Priority, Weight: s.Weight, Port: s.Port, Target: target})
		}
	case dns.TypeMX:
		var found []*net.MX
		found, err = r.LookupMX(ctx, name)
		for _, mx := range found {
			host, _ := dns.NewName(mx.Host)
			records = append(records, &dns.MXResource{Pref: mx.Pref, MX: host})
		}
	case dns.TypeTXT:
		var found []string
		found, err = r.LookupTXT(ctx, name)
		for _, text := range found {
			record := &dns.TXTResource{}
			for part := range slices.Chunk([]byte(text), maxTXTString) {
				record.TXT = append(record.TXT, string(part))
			}
			records = append(records, record)
		}
	}
	// Go does not tell a missing name from one without records of this kind.
	if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
		err = nil
	}
	return records, err
}
