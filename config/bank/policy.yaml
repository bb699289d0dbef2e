# yaml-language-server: $schema=../policy.schema.json
# A simulated bank's help desk, to which docs/overrides.md adds overrides.

taxonomy:
  root: Bank
  edges:
    Bank: [Accounts, Cards, Fraud]
    Accounts: [Login, Statement]
    Cards: [Declined, Replacement]

thresholds: 0.6

budget: {max_error: 0.1}
