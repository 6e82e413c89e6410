package guest

import (
	"encoding/binary"
	"errors"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/nonblock"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	interfaceName = "eth0"
	// offloadSize is that of the virtio_net_hdr before each packet.
	offloadSize = 10
)

// tun is the guest's one network interface. Its packets travel over the stream.
type tun struct {
	file *os.File
	raw  syscall.RawConn

	carrying sync.Mutex
	used     bool
}

func openTun() (*tun, error) {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, os.NewSyscallError("open tun", err)
	}
	request, _ := unix.NewIfreq(interfaceName)
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
	err = errors.Join(unix.IoctlIfreq(fd, unix.TUNSETIFF, request), unix.IoctlSetInt(fd, unix.TUNSETOFFLOAD, unix.TUN_F_CSUM))
	if err == nil {
		err = routeThroughTun()
	}
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("set up "+interfaceName, err), unix.Close(fd))
	}
	t := &tun{file: os.NewFile(uintptr(fd), interfaceName)}
	t.raw, err = t.file.SyscallConn()
	return t, err
}

func routeThroughTun() error {
	_ = os.WriteFile("/proc/sys/net/ipv6/conf/"+interfaceName+"/disable_ipv6", []byte("1"), 0)
	_ = os.WriteFile("/proc/sys/net/ipv4/tcp_fin_timeout", []byte(strconv.Itoa(int(wire.ClosedSocketTimeout.Seconds()))), 0)
	netlink, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(netlink)
	inet, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(inet)

	request, _ := unix.NewIfreq(interfaceName)
	request.SetUint32(wire.MTU)
	err = errors.Join(unix.IoctlIfreq(inet, unix.SIOCSIFMTU, request), request.SetInet4Addr(wire.GuestAddr.AsSlice()), unix.IoctlIfreq(inet, unix.SIOCSIFADDR, request))
	request.SetUint16(unix.IFF_UP | unix.IFF_RUNNING)
	if err := errors.Join(err, unix.IoctlIfreq(inet, unix.SIOCSIFFLAGS, request), unix.IoctlIfreq(inet, unix.SIOCGIFINDEX, request)); err != nil {
		return err
	}

	route := struct {
		unix.NlMsghdr
		unix.RtMsg
		unix.RtAttr
		Device uint32
	}{
		unix.NlMsghdr{Type: unix.RTM_NEWROUTE, Flags: unix.NLM_F_REQUEST | unix.NLM_F_CREATE | unix.NLM_F_ACK},
		unix.RtMsg{Family: unix.AF_INET, Table: unix.RT_TABLE_MAIN, Protocol: unix.RTPROT_BOOT, Scope: unix.RT_SCOPE_LINK, Type: unix.RTN_UNICAST},
		unix.RtAttr{Len: unix.SizeofRtAttr + 4, Type: unix.RTA_OIF}, request.Uint32(),
	}
	route.NlMsghdr.Len = uint32(binary.Size(route))
	message, _ := binary.Append(nil, binary.NativeEndian, route)
	if _, err := unix.Write(netlink, message); err != nil {
		return err
	}
	if _, err := unix.Read(netlink, message); err != nil {
		return err
	}
	if errno := -int32(binary.NativeEndian.Uint32(message[unix.SizeofNlMsghdr:])); errno != 0 {
		return syscall.Errno(errno)
	}
	return nil
}

// carry moves packets both ways until the host hangs up.
func (t *tun) carry(s *wire.Stream) error {
	t.carrying.Lock()
	defer t.carrying.Unlock()
	_ = t.file.SetReadDeadline(time.Time{})
	var sending sync.WaitGroup
	defer sending.Wait()
	defer func() { _ = t.file.SetReadDeadline(time.Unix(1, 0)) }()
	sending.Go(func() { t.send(s) })
	if t.used {
		for _, packet := range probeStaleConnections() {
			t.deliver(packet)
		}
	}
	t.used = true
	for {
		_, payload, err := s.Receive()
		if err != nil {
			s.Abandon()
			return err
		}
		for packet := range wire.SplitPackets(payload) {
			t.deliver(packet)
		}
	}
}

// deliver says that the checksum is still to be filled in, which spares the kernel checking it.
func (t *tun) deliver(packet []byte) {
	var offload [offloadSize]byte
	switch packet[9] {
	case unix.IPPROTO_TCP:
		offload[0], offload[6], offload[8] = unix.VIRTIO_NET_HDR_F_NEEDS_CSUM, packet[0]&0xf*4, 16
	case unix.IPPROTO_UDP:
		offload[0], offload[6], offload[8] = unix.VIRTIO_NET_HDR_F_NEEDS_CSUM, packet[0]&0xf*4, 6
	}
	// As on any network, a packet that cannot be taken is lost.
	_ = t.raw.Control(func(fd uintptr) { _, _ = nonblock.Writev(fd, offload[:], packet) })
}

// send puts all the packets that are waiting into each frame.
func (t *tun) send(s *wire.Stream) {
	frame := wire.NewFrame(wire.MaxPayload)
	var offload [offloadSize]byte
	for {
		filled := 0
		err := t.raw.Read(func(fd uintptr) bool {
			for filled+wire.MTU <= wire.MaxPayload {
				packet := frame.Payload()[filled:]
				n, err := nonblock.Readv(fd, offload[:], packet)
				if err != nil {
					break
				}
				if isIPv4 := packet[0]>>4 == 4; isIPv4 {
					filled += n - offloadSize
				}
			}
			return filled > 0
		})
		if err != nil || s.SendFrame(wire.Data, frame, filled) != nil {
			return
		}
	}
}
