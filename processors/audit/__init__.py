"""What an auditor needs beyond one chain: all cases together, the notary's logs, receipts."""
