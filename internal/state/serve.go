package state

import "path/filepath"

// ServeDir has the files of `sandbox serve`.
type ServeDir string

// Serve returns that directory, which need not exist.
func (h Home) Serve() ServeDir { return ServeDir(filepath.Join(string(h), "serve")) }

// Lock is held by the one server of a home.
func (d ServeDir) Lock() string { return filepath.Join(string(d), "lock") }

// Endpoint has the key and the address.
func (d ServeDir) Endpoint() string { return filepath.Join(string(d), "endpoint.json") }

// Authority has the server's CA, with its key.
func (d ServeDir) Authority() string { return filepath.Join(string(d), "authority.pem") }

// Bundle has that CA's certificate after the host's own, for clients.
func (d ServeDir) Bundle() string { return filepath.Join(string(d), "ca-certificates.crt") }

// Rentals has the files that Rental names.
func (d ServeDir) Rentals() string { return filepath.Join(string(d), "sandboxes") }

// Rental has the timeout and the metadata of a client's sandbox.
func (d ServeDir) Rental(id string) string { return filepath.Join(d.Rentals(), id+".json") }
