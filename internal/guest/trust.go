package guest

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/wire"
)

const (
	bundleFile = "/etc/ssl/certs/ca-certificates.crt"
	// What is in localCerts stays in the bundle when update-ca-certificates rebuilds it.
	localCerts    = "/usr/local/share/ca-certificates/"
	authorityFile = localCerts + "sandbox.crt"
	rootsFile     = localCerts + "sandbox-host.crt"
	rootsDigest   = localCerts + "sandbox-host.sha256"
)

// trustEnv is for the programs that bring a bundle of their own.
func trustEnv(bundle string) (env []string) {
	for _, name := range []string{
		"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "PIP_CERT",
		"CARGO_HTTP_CAINFO", "DENO_CERT", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HEX_CACERTS_PATH", "HTTPLIB2_CA_CERTS", "NIX_SSL_CERT_FILE",
	} {
		env = append(env, name+"="+bundle)
	}
	return env
}

// trust adds the host's roots and the gateway's authority to the system's
// bundle, and reports whether it needs the roots for that.
func trust(req wire.NetworkRequest, roots string) (needsRoots bool, err error) {
	if digest, _ := os.ReadFile(rootsDigest); string(digest) != req.RootsDigest {
		if !req.RootsFollow {
			return true, nil
		}
		if err := errors.Join(os.MkdirAll(localCerts, 0o755), os.MkdirAll(path.Dir(bundleFile), 0o755), install(rootsFile, roots)); err != nil {
			return false, err
		}
		if err := errors.Join(linkForJava(), os.WriteFile(rootsDigest, []byte(req.RootsDigest), 0o644)); err != nil {
			return false, err
		}
	}
	return false, installAuthority(req.Authority)
}

// installAuthority is a quicker install that does not read the bundle, since it runs at every start.
func installAuthority(cert string) error {
	before, _ := os.ReadFile(authorityFile)
	bundle, err := os.OpenFile(bundleFile, os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return install(authorityFile, cert)
	}
	defer bundle.Close()
	if len(before) == 0 && cert != "" {
		_, err := bundle.WriteString(cert)
		return errors.Join(err, os.WriteFile(authorityFile, []byte(cert), 0o644))
	}
	size, _ := bundle.Seek(0, io.SeekEnd)
	last := make([]byte, len(cert))
	if _, _ = bundle.ReadAt(last, size-int64(len(last))); string(last) == cert && string(before) == cert {
		return nil
	}
	return install(authorityFile, cert)
}

// install makes file hold those of certs that the bundle lacks, and the bundle
// hold them in place of what file held before.
func install(file, certs string) error {
	data, _ := os.ReadFile(bundleFile)
	before, _ := os.ReadFile(file)
	bundle := string(data)
	if string(before) == certs && strings.Contains(bundle, certs) {
		return nil
	}
	// A host has some 150 certificates, too many to search the bundle for each.
	old, has := map[string]bool{}, map[string]bool{}
	for _, cert := range splitCerts(string(before)) {
		old[withoutComment(cert)] = true
	}
	var kept strings.Builder
	for cert := range strings.SplitAfterSeq(bundle, certEnd) {
		if key := withoutComment(cert); old[key] {
			delete(old, key)
			kept.WriteString(strings.TrimSuffix(cert, key))
		} else {
			has[key] = true
			kept.WriteString(cert)
		}
	}
	bundle = kept.String()
	added := strings.Join(slices.DeleteFunc(splitCerts(certs), func(cert string) bool { return has[withoutComment(cert)] }), "")
	if bundle != "" && !strings.HasSuffix(bundle, "\n") {
		bundle += "\n"
	}
	if err := rewrite(bundleFile, func(string) string { return bundle + added }); err != nil {
		return err
	}
	if added == "" {
		return os.RemoveAll(file)
	}
	return rewrite(file, func(string) string { return added })
}

// trustInChromium tells Chromium what trust has added: it ignores the system's bundle.
func trustInChromium() error {
	const settings, policies = "/etc/chromium", "/etc/chromium/policies/managed/"
	if _, err := os.Stat(settings); err != nil {
		return nil //nolint:nilerr // then there is no Chromium
	}
	text, err := json.Marshal(struct{ CACertificates [][]byte }{addedCerts(rootsFile, authorityFile)})
	return errors.Join(err, os.MkdirAll(policies, 0o755), rewrite(policies+"sandbox-trust.json", func(string) string { return string(text) }))
}

// addedCerts returns the certificates in files that trust has written, in DER.
func addedCerts(files ...string) [][]byte {
	certs := [][]byte{}
	for _, file := range files {
		text, _ := os.ReadFile(file)
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			certs = append(certs, block.Bytes)
		}
	}
	return certs
}

const certEnd = "-----END CERTIFICATE-----\n"

// withoutComment drops the text that a bundle may have before a certificate.
func withoutComment(cert string) string {
	return cert[max(0, strings.Index(cert, "-----BEGIN")):]
}

func splitCerts(text string) []string {
	certs := strings.SplitAfter(text, certEnd)
	return certs[:len(certs)-1]
}
