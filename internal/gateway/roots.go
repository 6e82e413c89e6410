package gateway

import (
	"context"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/wire"
)

// bundles are where Linux distributions keep the certificates that they trust.
var bundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/cert.pem",
}

// hostRoots returns the text of the system's bundle and of those that env adds.
func hostRoots(env config.Env) (text []byte) {
	var files []string
	for _, bundle := range bundles {
		if _, err := os.Stat(bundle); err == nil {
			files = append(files, bundle)
			break
		}
	}
	for _, dir := range filepath.SplitList(env.Get("SSL_CERT_DIR")) {
		if len(files) == 0 || filepath.Clean(dir) != filepath.Dir(files[0]) {
			more, _ := filepath.Glob(filepath.Join(dir, "*"))
			files = append(files, more...)
		}
	}
	if file := env.Get("SSL_CERT_FILE"); file != "" && (len(files) == 0 || file != files[0]) {
		files = append(files, file)
	}
	for _, file := range files {
		data, _ := os.ReadFile(file)
		text = append(append(text, data...), '\n')
	}
	return text
}

// HostCertificates returns those that the host trusts, in PEM.
func HostCertificates(env config.Env) string { return certificatesOnly(hostRoots(env)) }

// certificatesOnly leaves out any key that shares a file with a certificate.
func certificatesOnly(text []byte) string {
	var out strings.Builder
	seen := map[string]bool{}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" && !seen[string(block.Bytes)] {
			seen[string(block.Bytes)] = true
			_ = pem.Encode(&out, &pem.Block{Type: block.Type, Bytes: block.Bytes})
		}
	}
	return out.String()
}

// RootsDigest changes whenever what this host trusts does.
func RootsDigest(env config.Env) string { return digest(hostRoots(env)) }

func digest(roots []byte) string { return fmt.Sprintf("%x", sha256.Sum256(roots)) }

// Configure sends a guest req, and has it trust what this host trusts.
func Configure(ctx context.Context, env config.Env, guest wire.Opener, req wire.NetworkRequest) error {
	roots := hostRoots(env)
	req.RootsDigest = digest(roots)
	reply, err := wire.Network.Call(ctx, guest, req)
	if err == nil && reply.NeedsRoots {
		req.RootsFollow = true
		_, err = wire.Network.Converse(ctx, guest, req, func(s *wire.Stream) (wire.NetworkReply, error) {
			// If the guest has failed, its reply says why.
			_, _ = io.WriteString(s.Writer(), certificatesOnly(roots)+"\n")
			_ = s.Send(wire.End, nil)
			return wire.Network.Reply(s)
		})
	}
	return err
}
