package policy

import (
	"net/netip"
	"slices"
)

func prefixes(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

var (
	// closedRanges are closed whatever a rule says.
	closedRanges = prefixes(
		"0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "192.0.0.0/24", "224.0.0.0/3",
		"fe80::/9", "ff00::/8", "64:ff9b:1::/48", "2001::/32",
		// The metadata services that are not link-local: Alibaba, Azure, AWS, Google.
		"100.100.100.200/32", "168.63.129.16/32", "fd00:ec2::/32", "fd20:ce::/32",
	)
	// privateRanges are opened only by a rule that names them exactly.
	privateRanges = prefixes("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "198.18.0.0/15", "fc00::/7")

	publicIPv6 = netip.MustParsePrefix("2000::/3")
	// translationRanges are the IPv6 ranges whose addresses embed an IPv4 address after the prefix:
	// NAT64 and 6to4.
	translationRanges = prefixes("64:ff9b::/96", "2002::/16")
)

// destination returns the address that a packet to addr ends up at.
func destination(addr netip.Addr) netip.Addr {
	addr = addr.WithZone("").Unmap()
	for _, carrier := range translationRanges {
		if carrier.Contains(addr) {
			return netip.AddrFrom4([4]byte(addr.AsSlice()[carrier.Bits()/8:]))
		}
	}
	return addr
}

func isPrivate(addr netip.Addr) bool {
	return within(privateRanges, netip.PrefixFrom(addr, addr.BitLen()))
}

func isClosed(addr netip.Addr) bool {
	unassigned := addr.Is6() && !publicIPv6.Contains(addr) && !isPrivate(addr)
	return !addr.IsValid() || unassigned || within(closedRanges, netip.PrefixFrom(addr, addr.BitLen()))
}

// within reports whether all of p lies in one of the ranges.
func within(ranges []netip.Prefix, p netip.Prefix) bool {
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Bits() <= p.Bits() && r.Contains(p.Addr()) })
}
