// Package javatrust edits the trust store of a Java runtime, which ignores the system's bundle.
package javatrust

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

const (
	// password is that of every runtime's cacerts. It guards no secret.
	password = "changeit"
	// aliasPrefix marks the entries that Update has added.
	aliasPrefix = "sandbox-"
)

// Update returns a store with certs, in DER, in place of those that an earlier Update added. Other
// entries stay. The store may be JKS or PKCS #12, and the result is JKS, which every runtime reads.
// It is nil if the store has these certificates already.
func Update(store []byte, certs [][]byte) ([]byte, error) {
	entries, err := load(store)
	if err != nil {
		return nil, err
	}
	wanted := map[string][]byte{}
	for _, cert := range certs {
		wanted[alias(aliasPrefix, cert)] = cert
	}
	changed := false
	for _, name := range entries.Aliases() {
		if strings.HasPrefix(name, aliasPrefix) && wanted[name] == nil {
			entries.DeleteEntry(name)
			changed = true
		}
		delete(wanted, name)
	}
	if !changed && len(wanted) == 0 {
		return nil, nil
	}
	for name, cert := range wanted {
		if err := add(entries, name, cert); err != nil {
			return nil, err
		}
	}
	var out bytes.Buffer
	err = entries.Store(&out, []byte(password))
	return out.Bytes(), err
}

func alias(prefix string, cert []byte) string {
	return fmt.Sprintf("%s%.8x", prefix, sha256.Sum256(cert))
}

func add(entries keystore.KeyStore, name string, cert []byte) error {
	return entries.SetTrustedCertificateEntry(name, keystore.TrustedCertificateEntry{Certificate: keystore.Certificate{Type: "X.509", Content: cert}})
}

func load(store []byte) (keystore.KeyStore, error) {
	entries := keystore.New(keystore.WithOrderedAliases())
	if bytes.HasPrefix(store, []byte("\xfe\xed\xfe\xed")) {
		return entries, entries.Load(bytes.NewReader(store), []byte(password))
	}
	certs, err := pkcs12.DecodeTrustStore(store, "") // as it is from Java 18 on
	if err != nil {
		certs, err = pkcs12.DecodeTrustStore(store, password)
	}
	for _, cert := range certs {
		if err := add(entries, alias("root-", cert.Raw), cert.Raw); err != nil {
			return entries, err
		}
	}
	return entries, err
}
