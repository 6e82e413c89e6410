package oci

import "testing"

func FuzzRef(f *testing.F) {
	f.Add("registry.example.com:5000/team/app:v1")
	f.Add("./image.tar:v1")
	f.Fuzz(func(t *testing.T, text string) {
		r := Ref(text)
		if once := r.Canonical(); r.Check() == nil && (Ref(once).Canonical() != once || Ref(once).Path() != r.Path()) {
			t.Fatalf("%q is spelled %q, which is another image", r, once)
		}
	})
}
