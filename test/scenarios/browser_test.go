package scenarios

import (
	"net/http"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sandbox/sandbox/internal/browser/browsertest"
)

// shop is an internet on which every name is a browsertest.Shop, with $PASSWORD
// and $COOKIE, and has the script's files.
func shopCmd(ts *testscript.TestScript, _ bool, _ []string) {
	shop, mux := browsertest.NewShop(), http.NewServeMux()
	mux.Handle("/", shop)
	mux.Handle("/files/", http.FileServer(http.Dir(ts.Getenv("WORK"))))
	serveInternet(ts, mux)
	ts.Setenv("PASSWORD", shop.Password)
	ts.Setenv("COOKIE", shop.Cookie)
}
