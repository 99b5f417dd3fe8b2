from polyprep.inputs.tables.table import IsNode as IsNode
