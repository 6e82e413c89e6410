package javatrust

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/gateway"
)

func TestKeytoolReadsAnUpdatedStore(t *testing.T) {
	if _, err := exec.LookPath("keytool"); err != nil {
		t.Skip("there is no Java")
	}
	t.Chdir(t.TempDir())
	authority := func(name string) *gateway.Authority { return expect.Must(gateway.LoadAuthority(name)) }
	own, old, current := authority("own"), authority("old"), authority("current")
	expect.OK(t, os.WriteFile("own.pem", []byte(own.PEM()), 0o600))
	keytool := func(args string) string {
		out, err := exec.Command("keytool", strings.Fields(args+" -storepass "+password)...).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return string(out)
	}
	for name, options := range map[string]string{
		"jks": "-storetype JKS", "pkcs12": "-storetype PKCS12",
		"no-password": "-storetype PKCS12 -J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE -J-Dkeystore.pkcs12.macAlgorithm=NONE",
	} {
		keytool("-importcert -noprompt -file own.pem -keystore " + name + " " + options)
		store := expect.Must(Update(expect.Must(os.ReadFile(name)), [][]byte{old.Leaf.Raw}))
		store = expect.Must(Update(store, [][]byte{current.Leaf.Raw}))
		expect.Equal(t, expect.Must(Update(store, [][]byte{current.Leaf.Raw})), nil)
		expect.OK(t, os.WriteFile(name, store, 0o600))
		listed := keytool("-list -v -keystore " + name)
		has := func(a *gateway.Authority) bool { return strings.Contains(listed, a.Leaf.Subject.CommonName) }
		expect.Equal(t, []bool{has(own), has(old), has(current)}, []bool{true, false, true})
	}
	if _, err := Update([]byte("damaged"), nil); err == nil {
		t.Fatal("a damaged store would be replaced")
	}
}
