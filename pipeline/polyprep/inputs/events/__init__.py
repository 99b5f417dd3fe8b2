"""What happened when: edges as events, label tables as dated rows, and one clock for both."""
