package kmod

import (
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/wire"
)

var sample = archive{index: index{Release: "6.1", Modules: map[string]*module{
	"crc":     {IsBuiltIn: true},
	"nf_nat":  {Aliases: []string{"nat-*"}, Needs: []string{"tracker", "crc", "absent"}},
	"nft_nat": {Aliases: []string{"nft-expr-nat"}, Needs: []string{"nf-nat", "tracker"}},
	"tracker": {Needs: []string{"nat-2"}}, // a soft dependency may lead back
}}}

func TestAModuleComesAfterWhatItNeeds(t *testing.T) {
	for _, c := range []struct{ name, loaded, want string }{
		{"nft-expr-nat", "", "tracker nf_nat nft_nat"},
		{"nft_expr_nat", "tracker", "nf_nat nft_nat"},
		{"nat-10", "", "tracker nf_nat"},
		{"crc", "", ""},
	} {
		order := sample.withNeeds(sample.named(c.name), map[string]bool{c.loaded: true})
		expect.Equal(t, strings.Join(order, " "), c.want)
	}
}

func TestAWishThatCannotBeMetSaysWhy(t *testing.T) {
	_, err := sample.find(wire.ModuleWish{Name: "../index.json", Release: "6.1"})
	expect.Contains(t, err.Error(), "has no module")
	_, err = sample.find(wire.ModuleWish{Name: "tracker", Release: "6.0"})
	expect.Contains(t, err.Error(), "sandbox up --restart")
}
