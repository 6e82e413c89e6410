package cli

import (
	"cmp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/seal"
	"github.com/sandbox/sandbox/internal/objstore"
	"github.com/sandbox/sandbox/internal/ui"
)

// protectionFlags are those of `init` and `push` that keep a remote from other eyes.
type protectionFlags struct {
	memory.Protection
	recipients []string
}

func sseMethods() []string { return []string{objstore.SSES3, objstore.SSEKMS, objstore.SSEKMSDual} }

func (f *protectionFlags) add(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.Encrypt, "encrypt", false, "encrypt everything on the remote with age")
	cmd.Flags().StringArrayVar(&f.recipients, "recipient", nil, "encrypt to this age or SSH public `key`, or a file of them; repeat it for each (default: a key made for you)")
	identityFlag(cmd, &f.Identity)
	cmd.Flags().StringVar(&f.SSE.Method, "sse", "", "the `method` of the bucket's own encryption: AES256, aws:kms or aws:kms:dsse (default: what it demands)")
	cmd.Flags().StringVar(&f.SSE.KMSKey, "kms-key", "", "the `ARN` of the KMS key for the bucket's own encryption")
	completeFlags(cmd, cobra.FixedCompletions(sseMethods(), cobra.ShellCompDirectiveNoFileComp), "sse")
	completeFlags(cmd, cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault), "recipient")
}

func identityFlag(cmd *cobra.Command, file *string) {
	cmd.Flags().StringVar(file, "identity", "", "the `file` of a private key that opens an encrypted remote; it is remembered")
	completeFlags(cmd, cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault), "identity")
}

// read checks the flags before anything is changed.
func (f *protectionFlags) read(p *memory.Protection) (err error) {
	*p = f.Protection
	if p.SSE.KMSKey != "" {
		p.SSE.Method = cmp.Or(p.SSE.Method, objstore.SSEKMS)
	}
	switch {
	case p.SSE.Method != "" && !slices.Contains(sseMethods(), p.SSE.Method):
		return hint.With(usagef("unknown method %q", p.SSE.Method), "use %s, %s or %s", objstore.SSES3, objstore.SSEKMS, objstore.SSEKMSDual)
	case p.SSE.Method == objstore.SSES3 && p.SSE.KMSKey != "":
		return hint.With(usagef("%s takes no KMS key", objstore.SSES3), "leave out --sse")
	}
	p.Encrypt = p.Encrypt || len(f.recipients) > 0
	p.Recipients, err = seal.ReadRecipients(f.recipients)
	return err
}

// renderSealed follows a push that was asked to encrypt.
func (m *memoryCmd) renderSealed(s memory.Synced) {
	m.renderEncryption(s.Remote+" is", s.Encryption)
	if s.Versioned && !s.Empty && s.Sent > 0 {
		m.ui.Warnf("the bucket keeps old versions, which are as readable as they were; delete those under %s", s.Remote)
	}
}

func (m *memoryCmd) renderEncryption(subject string, e *memory.Encryption) {
	m.ui.Notef("%s encrypted to %s:", subject, ui.Count(len(e.Recipients), "key"))
	for _, key := range e.Recipients {
		m.ui.Notef("  %.100s", key)
	}
	for _, key := range e.Dropped {
		m.ui.Warnf("%.100s is no longer a recipient", key)
	}
	m.ui.Notef("Keep a copy of %s somewhere safe, away from this machine.", e.Identity)
	m.ui.Notef("Without the private key of a recipient, nobody can recover the remote.")
}
