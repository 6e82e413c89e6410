package mirrors

import (
	"net/url"
	"testing"
)

func FuzzParse(f *testing.F) {
	f.Add("GOPROXY=https://me:word@mirror.example/go?token=1,direct|http://localhost:81\nGOSUMDB=sums.example+key\n")
	f.Fuzz(func(t *testing.T, output string) {
		set := Parse(output)
		for _, value := range set {
			for _, address := range urls().FindAllString(value, -1) {
				if u, err := url.Parse(address); err == nil && u.User != nil {
					t.Fatalf("%q has credentials", address)
				}
			}
		}
		for _, rule := range set.Rules() {
			if rule.Host.Port == 0 {
				t.Fatalf("%v opens every port", rule.Host)
			}
		}
	})
}
