package gateway

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"slices"
	"time"
)

// Authority signs the certificates that one sandbox trusts. Its key stays on the host.
type Authority struct{ tls.Certificate }

// LoadAuthority returns the authority in the file at path, or else makes a new one. Losing the
// file does no harm, since the guest is given the current certificate at every start.
// Given domains, it can vouch for no other name.
func LoadAuthority(path string, domains ...string) (*Authority, error) {
	if pair, err := tls.LoadX509KeyPair(path, path); err == nil && time.Until(pair.Leaf.NotAfter) > year && slices.Equal(pair.Leaf.PermittedDNSDomains, domains) {
		return &Authority{pair}, nil
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "sandbox gateway " + rand.Text()[:8]}, NotAfter: time.Now().Add(10 * year),
		IsCA: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	if len(domains) > 0 {
		template.PermittedDNSDomains, template.PermittedDNSDomainsCritical = domains, true
		template.ExcludedIPRanges = []*net.IPNet{{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)}, {IP: net.IPv6zero, Mask: net.CIDRMask(0, 128)}}
	}
	pair, err := issue(template, nil)
	if err != nil {
		return nil, err
	}
	a := &Authority{pair}
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	_ = os.Remove(path) // a fork may share the file
	_ = os.WriteFile(path, append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), a.PEM()...), 0o600)
	return a, err
}

const (
	day  = 24 * time.Hour
	year = 365 * day
)

// PEM returns the certificate, without the key.
func (a *Authority) PEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.Leaf.Raw}))
}

// ServerConfig returns a TLS configuration with a certificate for host.
func (a *Authority) ServerConfig(host string) *tls.Config {
	return &tls.Config{NextProtos: []string{"h2", "http/1.1"}, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		template := &x509.Certificate{
			Subject: pkix.Name{Organization: []string{"sandbox gateway"}}, NotAfter: time.Now().Add(30 * day), DNSNames: []string{host},
			KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		}
		if ip := net.ParseIP(host); ip != nil {
			template.DNSNames, template.IPAddresses = nil, []net.IP{ip}
		}
		pair, err := issue(template, &a.Certificate)
		return &pair, err
	}}
}

// issue certifies a new key. With no signer, the key signs for itself.
func issue(template *x509.Certificate, signer *tls.Certificate) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	signer = cmp.Or(signer, &tls.Certificate{Leaf: template, PrivateKey: key})
	template.NotBefore, template.BasicConstraintsValid = time.Now().Add(-day), true
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}
